//! The bearer token. No message here quotes one.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tonic::metadata::AsciiMetadataValue;

use crate::{Code, Error};

pub enum Token {
    Fixed(String),
    Asked(Box<dyn Fn() -> Result<String, String> + Send + Sync>),
}

impl Token {
    /// It fails as `UNAUTHENTICATED`, which no page fails open on and the marker loses no mark to.
    pub fn header(&self) -> Result<AsciiMetadataValue, Error> {
        let header = match self {
            Self::Fixed(token) => bearer(token),
            // A panic would end the marker's worker.
            Self::Asked(ask) => catch_unwind(AssertUnwindSafe(ask))
                .unwrap_or_else(|_| Err("its function panicked".into()))
                .and_then(|token| bearer(&token)),
        };
        header
            .map_err(|cause| Error::new(Code::Unauthenticated, format_args!("cannot use the token: {cause}")))
    }
}

fn bearer(token: &str) -> Result<AsciiMetadataValue, String> {
    // One that is read from a file ends in a line break.
    let token = token.trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("it must be printable ASCII without spaces, and not empty".into());
    }
    let mut header =
        AsciiMetadataValue::try_from(format!("Bearer {token}")).map_err(|cause| cause.to_string())?;
    header.set_sensitive(true);
    Ok(header)
}
