//! Which TLS certificates Callgate trusts, and which ciphers it uses.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;

use crate::error::Error;

/// The system's root certificates, and any extra ones. Clones share what has been loaded.
#[derive(Clone, Default)]
pub struct Trust(Arc<Roots>);

#[derive(Default)]
struct Roots {
    extra: Vec<CertificateDer<'static>>,
    /// Built on first use, since the system's roots are slow to load.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Trust {
    /// Trusts the system's roots, and the certificates in a PEM file if one is given.
    pub fn with_ca_file(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self::default()) };
        let pem =
            std::fs::read(path).map_err(|error| Error::UnreadableCaFile(path.into(), error.to_string()))?;
        let extra: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem).map(Result::ok).collect();
        let extra =
            extra.filter(|extra| !extra.is_empty()).ok_or_else(|| Error::InvalidCaFile(path.into()))?;
        Ok(Self(Arc::new(Roots { extra, config: OnceLock::new() })))
    }

    /// Returns the settings for a TLS client. The first call loads the system's roots.
    pub fn client_config(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let build = || {
            let provider = Arc::new(crypto());
            let verifier = Verifier::new_with_extra_roots(self.0.extra.clone(), Arc::clone(&provider))?;
            let builder =
                ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            // "Dangerous" is rustls's word for any verifier but its own. This one is the system's.
            let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
            Ok(Arc::new(builder.with_no_client_auth()))
        };
        self.0.config.get_or_init(build).clone()
    }
}

/// Returns TLS settings that accept no certificate, for a client that is not meant to use TLS.
pub(crate) fn trusting_nobody() -> Result<Arc<ClientConfig>, rustls::Error> {
    let builder =
        ClientConfig::builder_with_provider(Arc::new(crypto())).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth()))
}

/// Returns the ciphers for TLS, as a client and as a server.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is small and quick to build")]
pub fn crypto() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
