//! Bearer tokens.

use std::sync::Arc;

use parking_lot::RwLock;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{Around, HttpRequest, ResponseFuture, refuse};
use crate::grpc::method::{Area, is_open_to_readers};
use crate::grpc::status;

/// Kept as digests: a comparison then takes the same time whatever a token's
/// length, and there is no token here to print.
#[derive(Clone, Default)]
pub struct Tokens(Vec<[u8; 32]>);

impl Tokens {
    pub fn new(tokens: &[impl AsRef<[u8]>]) -> Self {
        Self(tokens.iter().map(|token| Sha256::digest(token).into()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn has(&self, digest: &[u8; 32]) -> bool {
        self.0.iter().fold(Choice::from(0), |found, known| found | known[..].ct_eq(digest)).into()
    }
}

#[derive(Clone, Default)]
pub struct Auth {
    /// For `SeenFilter`, which is open if there are none.
    pub callers: Tokens,
    /// For reflection, and some calls of `SeenFilter`. There are readers only beside callers.
    pub readers: Tokens,
    /// For `Admin`, which is open only if there are no tokens of either kind.
    pub admins: Tokens,
}

fn bearer(request: &HttpRequest) -> Option<[u8; 32]> {
    let (scheme, token) = request.headers().get("authorization")?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Sha256::digest(token.trim()).into())
}

impl Auth {
    fn refusal(&self, request: &HttpRequest) -> Option<tonic::Status> {
        let path = request.uri().path();
        let area = Area::of(path);
        let is_open = match area {
            Area::Health => true,
            Area::Admin => self.callers.is_empty() && self.admins.is_empty(),
            _ => self.callers.is_empty(),
        };
        if is_open {
            return None;
        }
        let has = |digest| [&self.callers, &self.readers, &self.admins].map(|tokens| tokens.has(&digest));
        match (area, bearer(request).map(has).unwrap_or_default()) {
            (_, [false, false, false]) => Some(status::no_token()),
            (Area::Admin, [_, _, false]) => Some(status::wrong_token("Admin needs an admin token")),
            (Area::SeenFilter, [false, false, _]) => {
                Some(status::wrong_token("an admin token does not open SeenFilter"))
            }
            (Area::SeenFilter, [false, true, _]) if !is_open_to_readers(path) => Some(status::wrong_token(
                "a read token opens only the calls that write nothing, and not GetSnapshot",
            )),
            _ => None,
        }
    }
}

impl Around for Arc<RwLock<Auth>> {
    fn call(
        self: &Arc<Self>,
        request: HttpRequest,
        next: impl FnOnce(HttpRequest) -> ResponseFuture,
    ) -> ResponseFuture {
        let refusal = self.read().refusal(&request);
        refusal.map_or_else(|| next(request), refuse)
    }
}

#[cfg(test)]
mod tests {
    use tonic::Code::{Ok, PermissionDenied, Unauthenticated};

    use super::super::testing::*;
    use super::*;

    #[tokio::test]
    async fn each_service_takes_its_own_tokens() {
        const EXPORT: &str = "/unseen.v1.Admin/Export";
        const REFLECT: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
        let auth = |callers: &[&str], admins: &[&str]| {
            let readers = Tokens::new(&["eyes"][..callers.len() / 2]);
            Arc::new(Arc::new(RwLock::new(Auth {
                callers: Tokens::new(callers),
                readers,
                admins: Tokens::new(admins),
            })))
        };
        let (both, callers_only) = (auth(&["old", "new"], &["root"]), auth(&["old"], &[]));
        let (admins_only, open) = (auth(&[], &["root"]), auth(&[], &[]));
        for (auth, path, header, expected) in [
            (&both, FILTER, "Bearer old", Ok),
            (&both, FILTER, "bearer new", Ok),
            (&both, FILTER, "Bearer ol", Unauthenticated),
            (&both, FILTER, "Basic old", Unauthenticated),
            (&both, FILTER, "Bearer ", Unauthenticated),
            (&both, FILTER, "Bearer root", PermissionDenied),
            (&both, EXPORT, "Bearer root", Ok),
            (&both, EXPORT, "Bearer old", PermissionDenied),
            (&both, REFLECT, "Bearer root", Ok),
            (&both, FILTER, "Bearer eyes", Ok),
            (&both, REFLECT, "Bearer eyes", Ok),
            (&both, "/unseen.v1.SeenFilter/Take", "Bearer eyes", PermissionDenied),
            (&both, "/unseen.v1.SeenFilter/GetSnapshot", "Bearer eyes", PermissionDenied),
            (&both, "/unseen.v1.SeenFilter/GetSnapshot", "Bearer old", Ok),
            (&both, EXPORT, "Bearer eyes", PermissionDenied),
            (&both, REFLECT, "", Unauthenticated),
            (&both, "/no.Such/Method", "", Unauthenticated),
            (&both, HEALTH, "", Ok),
            (&callers_only, EXPORT, "Bearer old", PermissionDenied),
            (&admins_only, EXPORT, "", Unauthenticated),
            (&admins_only, FILTER, "", Ok),
            (&open, EXPORT, "", Ok),
        ] {
            let response = auth.call(request(path, &[("authorization", header)]), answered);
            assert_eq!(code(response).await, expected, "{path} with {header:?}");
        }
    }
}
