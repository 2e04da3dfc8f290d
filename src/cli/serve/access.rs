//! Tokens and certificates, from their flags to what the server checks.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio_rustls::TlsAcceptor;

use super::flags::Access;
use crate::cli::tokens;
use crate::grpc::{Auth, Tokens};
use crate::tls;

impl Access {
    /// A source that is given has to hold a token, so reading again never opens what was closed.
    pub fn auth(&self) -> Result<Auth> {
        let load = |file: &Option<_>, variable| {
            tokens::load(Option::as_deref(file), variable).map(|all| Tokens::new(&all))
        };
        let auth = Auth {
            callers: load(&self.token_file, tokens::CALLER_VARIABLE)?,
            readers: load(&self.read_token_file, tokens::READER_VARIABLE)?,
            admins: load(&self.admin_token_file, tokens::ADMIN_VARIABLE)?,
        };
        ensure!(
            auth.readers.is_empty() || !auth.callers.is_empty(),
            "a read token guards nothing while writes need no token: set UNSEEN_TOKEN or --token-file too"
        );
        Ok(auth)
    }

    pub fn tls(&self) -> Result<Option<TlsAcceptor>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        let tls = files.map(|(cert, key)| tls::acceptor(cert, key, self.tls_client_ca.as_deref()));
        tls.transpose().context("cannot set up TLS")
    }

    pub fn check_exposure(&self, listen: SocketAddr, auth: &Auth) -> Result<()> {
        if listen.ip().to_canonical().is_loopback() {
            return Ok(());
        }
        ensure!(
            !auth.callers.is_empty() || self.tls_client_ca.is_some() || self.allow_unauthenticated,
            "--listen {listen} would let anyone on the network read and erase histories. Set UNSEEN_TOKEN, \
             --token-file or --tls-client-ca, or --allow-unauthenticated if a service mesh guards the port"
        );
        if self.tls_cert.is_none() && !auth.callers.is_empty() {
            tracing::warn!("tokens cross the network in clear; --tls-cert and --tls-key encrypt them");
        }
        Ok(())
    }
}
