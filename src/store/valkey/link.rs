//! One connection to one node, made when it is first needed and again after it has failed.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::io::AsyncDNSResolver;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, ClientTlsConfig, ErrorKind, FromRedisValue, Pipeline};
use redis::{RedisError, RedisFuture, RedisResult, TlsCertificates};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use super::address::{Address, StoreUrl};

/// A node that has just refused a connection, or a write, is not dialled again for this long.
const PAUSE: Duration = Duration::from_millis(100);

/// PEM files. They are read for each new connection, so they can be rotated.
#[derive(Clone, Default)]
pub struct StoreTls {
    pub authority: Option<PathBuf>,
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
    /// What every node's certificate has to name, in place of that node's host.
    pub name: Option<String>,
}

/// Some servers wrap an error that a script has met in one of their own.
pub fn has_code(error: &RedisError, code: &str) -> bool {
    error.code() == Some(code)
        || error.detail().is_some_and(|detail| detail.split([' ', '-']).any(|word| word == code))
}

pub struct Dialer {
    pub url: StoreUrl,
    pub tls: StoreTls,
    pub password_file: Option<PathBuf>,
}

/// Leads any name to one host. The redis crate checks a certificate against the name that it dials.
struct LeadsTo(String);

impl AsyncDNSResolver for LeadsTo {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        _: &'b str,
        port: u16,
    ) -> RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((&*self.0, port)).await?) as Box<_>) })
    }
}

impl Dialer {
    async fn dial(&self, address: &Address) -> RedisResult<MultiplexedConnection> {
        let named =
            Address { host: self.tls.name.as_ref().unwrap_or(&address.host).clone(), port: address.port };
        let mut info = self.url.at(&named).set_tcp_settings(TcpSettings::default().set_nodelay(true));
        let read = |path: &PathBuf| {
            let cannot =
                |error| (ErrorKind::InvalidClientConfig, "cannot read", format!("{path:?}: {error}"));
            std::fs::read(path).map_err(|error| RedisError::from(cannot(error)))
        };
        if let Some(path) = &self.password_file {
            let password = read(path)?;
            let password = String::from_utf8_lossy(&password);
            let password = password.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            let settings = info.redis_settings().clone().set_password(password);
            info = info.set_redis_settings(settings);
        }
        let client = match &self.tls {
            StoreTls { authority: None, certificate_and_key: None, .. } => Client::open(info)?,
            StoreTls { authority, certificate_and_key, .. } => {
                let identity = |(certificate, key): &(_, _)| {
                    RedisResult::Ok(ClientTlsConfig {
                        client_cert: read(certificate)?,
                        client_key: read(key)?,
                    })
                };
                let client_tls = certificate_and_key.as_ref().map(identity).transpose()?;
                let root_cert = authority.as_ref().map(read).transpose()?;
                Client::build_with_tls(info, TlsCertificates { client_tls, root_cert })?
            }
        };
        // Each operation brings its own deadline.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        client
            .get_multiplexed_async_connection_with_config(
                &config.set_dns_resolver(LeadsTo(address.host.clone())),
            )
            .await
    }
}

/// What came of dialling, and when.
type Dialled = Arc<OnceCell<(RedisResult<MultiplexedConnection>, Instant)>>;

#[derive(Default)]
pub struct Link(Mutex<Dialled>);

impl Link {
    /// A caller that gives up leaves the connection as it is.
    pub async fn send<T: FromRedisValue>(
        &self,
        (dialer, address): (&Dialer, &Address),
        commands: &Pipeline,
        deadline: Instant,
    ) -> RedisResult<T> {
        let dialled = {
            let mut dialled = self.0.lock();
            if dialled.get().is_some_and(|(result, at)| result.is_err() && at.elapsed() > PAUSE) {
                *dialled = Dialled::default();
            }
            dialled.clone()
        };
        let exchange = async {
            let dial = || Box::pin(async { (dialer.dial(address).await, Instant::now()) });
            commands.query_async(&mut dialled.get_or_init(dial).await.0.clone()?).await
        };
        let silence = || io::Error::new(io::ErrorKind::TimedOut, "no answer within --store-timeout").into();
        let error = match timeout_at(deadline, exchange).await.unwrap_or_else(|_| Err(silence())) {
            Ok(reply) => return Ok(reply),
            Err(error) => {
                let first = error.clone().into_server_errors().and_then(|errors| errors.first().cloned());
                first.map_or(error, |(_, first)| first.into())
            }
        };
        // After a demotion, the same name may lead to the new primary.
        if let Some((Ok(_), at)) = dialled.get()
            && (error.is_io_error()
                || error.is_unrecoverable_error()
                || has_code(&error, "READONLY") && at.elapsed() > PAUSE)
            && let mut current = self.0.lock()
            && Arc::ptr_eq(&current, &dialled)
        {
            *current = Dialled::default();
        }
        Err(error)
    }
}
