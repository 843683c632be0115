//! Reads the public keys in a JWKS, and ties each to the algorithms that it may verify.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use callgate_mcp::{Json, Kind, decode_text};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Header};

const MAX_KEYS: usize = 100;
const MIN_RSA_BYTES: usize = 2048 / 8;

/// The usable keys of one JWKS.
pub(super) struct KeySet(Vec<Key>);

struct Key {
    id: Option<String>,
    algorithms: Vec<Algorithm>,
    public: DecodingKey,
}

impl KeySet {
    /// Skips each key that is not for signatures, is of an unknown kind, or is weak or malformed.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = decode_text(bytes).map_err(|error| error.to_string())?;
        let json = Json::parse(text).map_err(|error| format!("it is not JSON: {error}"))?;
        let keys =
            json.get("keys").filter(|keys| keys.kind() == Kind::Array).ok_or("it has no list of `keys`")?;
        Ok(Self(keys.elements().filter_map(|key| Key::parse(&key)).take(MAX_KEYS).collect()))
    }

    /// Whether there is a key to try for a token with this key id.
    pub(super) fn knows(&self, id: Option<&str>) -> bool {
        self.0.iter().any(|key| key.matches_id(id))
    }

    /// The keys that may have signed a token.
    pub(super) fn matching(&self, header: &Header) -> Vec<&DecodingKey> {
        let fits = |key: &&Key| key.matches_id(header.kid.as_deref()) && key.algorithms.contains(&header.alg);
        self.0.iter().filter(fits).map(|key| &key.public).collect()
    }
}

impl Key {
    fn parse(jwk: &Json) -> Option<Self> {
        let text = |name: &str| jwk.get(name).and_then(|value| value.as_str().map(String::from));
        let bytes = |name: &str| URL_SAFE_NO_PAD.decode(text(name)?.trim_end_matches('=')).ok();
        let sized = |name: &str, size: usize| bytes(name).filter(|bytes| bytes.len() == size);
        // SEC 1 marks an uncompressed point with a 4.
        let point = |size: usize| Some([vec![4], sized("x", size)?, sized("y", size)?].concat());

        let verifies = jwk.get("use").is_none_or(|purpose| purpose.is_str("sig"))
            && jwk.get("key_ops").is_none_or(|all| all.elements().any(|one| one.is_str("verify")));
        let (public, mut algorithms) = match (text("kty")?.as_str(), text("crv").as_deref()) {
            ("RSA", _) => {
                let modulus = bytes("n").filter(|modulus| modulus.len() >= MIN_RSA_BYTES)?;
                let public = DecodingKey::from_rsa_raw_components(&modulus, &bytes("e")?);
                (public, AlgorithmFamily::Rsa.algorithms().to_vec())
            }
            ("EC", Some("P-256")) => (DecodingKey::from_ec_der(&point(32)?), vec![Algorithm::ES256]),
            ("EC", Some("P-384")) => (DecodingKey::from_ec_der(&point(48)?), vec![Algorithm::ES384]),
            ("OKP", Some("Ed25519")) => (DecodingKey::from_ed_der(&sized("x", 32)?), vec![Algorithm::EdDSA]),
            _ => return None,
        };
        if let Some(name) = text("alg") {
            let only: Algorithm = name.parse().ok()?;
            algorithms.retain(|algorithm| *algorithm == only);
        }
        (verifies && !algorithms.is_empty()).then(|| Self { id: text("kid"), algorithms, public })
    }

    fn matches_id(&self, id: Option<&str>) -> bool {
        self.id.as_deref().zip(id).is_none_or(|(own, wanted)| own == wanted)
    }
}
