use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use super::Scratch;

/// Paths of a new authority's certificate, and of a certificate for loopback that it signed.
pub struct Certificates {
    pub ca: String,
    pub cert: String,
    pub key: String,
    _files: Scratch,
}

impl Certificates {
    pub fn new() -> Self {
        Self::named(&["localhost", "127.0.0.1"])
    }

    pub fn named(hosts: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let (authority_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let ca = authority.self_signed(&authority_key).unwrap();
        let names =
            CertificateParams::new(Vec::from_iter(hosts.iter().map(|&host| host.to_owned()))).unwrap();
        let cert = names.signed_by(&key, &Issuer::new(authority, authority_key)).unwrap();

        let files = Scratch::new();
        Self {
            ca: files.write("ca.pem", ca.pem()),
            cert: files.write("cert.pem", cert.pem()),
            key: files.write("key.pem", key.serialize_pem()),
            _files: files,
        }
    }
}
