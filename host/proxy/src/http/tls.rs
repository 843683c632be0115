//! The listener's certificate and key.

#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// Reads a certificate chain and its private key, both in PEM.
pub(super) fn acceptor(cert: &Path, key: &Path) -> io::Result<TlsAcceptor> {
    let chain = read_chain(cert).map_err(|error| unreadable("certificate", cert, &error))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable("private key", key, &error))?;
    let mut config = ServerConfig::builder_with_provider(Arc::new(callgate_web::crypto()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| {
            let (cert, key) = (cert.display(), key.display());
            io::Error::other(format!("cannot use the certificate in {cert} with the key in {key}: {error}"))
        })?;
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn read_chain(path: &Path) -> Result<Vec<CertificateDer<'static>>, pem::Error> {
    let chain = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) }
}

fn unreadable(what: &str, path: &Path, error: &pem::Error) -> io::Error {
    let cause = match error {
        pem::Error::Io(error) => error.to_string(),
        pem::Error::NoItemsFound => "it holds none in unencrypted PEM".to_owned(),
        // The parser's own words can quote a line of the key.
        _ => "it is not valid PEM".to_owned(),
    };
    io::Error::other(format!("cannot read a {what} from {}: {cause}", path.display()))
}
