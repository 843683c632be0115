//! Encrypts what goes to Redis.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{hkdf, hmac};

use super::KEY_VARIABLE;
use crate::error::Error;

const MIN_KEY_LENGTH: usize = 32;
/// Starts each sealed value, and names this way of sealing.
const VERSION: &str = "1:";

pub(super) struct Cipher {
    /// "Less safe" is ring's word for a key whose user chooses the nonces. They are random here.
    values: LessSafeKey,
    names: hmac::Key,
}

impl Cipher {
    pub(super) fn new(key: &str) -> Result<Self, Error> {
        // A key from a file often ends in a newline on one replica and not on another.
        let key = key.trim();
        if key.len() < MIN_KEY_LENGTH {
            return Err(Error::Invalid(format!(
                "{KEY_VARIABLE} must be a random text of at least {MIN_KEY_LENGTH} characters, such as the output \
                 of `openssl rand -hex 32`"
            )));
        }
        let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"callgate tokens").extract(key.as_bytes());
        let values: UnboundKey = root.expand(&[b"values"], &AES_256_GCM).map_err(Error::store)?.into();
        let names: hmac::Key = root.expand(&[b"names"], hmac::HMAC_SHA256).map_err(Error::store)?.into();
        Ok(Self { values: LessSafeKey::new(values), names })
    }

    /// Hides a name. It depends on the key, so a replica with the wrong key overwrites nobody's tokens.
    pub(super) fn hide(&self, name: &str) -> String {
        hex::encode(hmac::sign(&self.names, name.as_bytes()))
    }

    /// The name is authenticated too, so a value that is copied to another caller's name does not open.
    pub(super) fn seal(&self, name: &str, mut bytes: Vec<u8>) -> Result<String, Error> {
        let mut nonce = [0; NONCE_LEN];
        SystemRandom::new().fill(&mut nonce).map_err(Error::store)?;
        self.values
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut bytes)
            .map_err(Error::store)?;
        Ok(format!("{VERSION}{}", STANDARD.encode([nonce.as_slice(), bytes.as_slice()].concat())))
    }

    pub(super) fn open(&self, name: &str, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = STANDARD.decode(sealed.strip_prefix(VERSION)?).ok()?;
        let (nonce, body) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let plain =
            self.values.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), body).ok()?;
        Some(plain.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_own_key_and_name() {
        let (cipher, other) = (Cipher::new(&"a".repeat(32)).unwrap(), Cipher::new(&"b".repeat(32)).unwrap());
        let sealed = cipher.seal("ann", b"hush".to_vec()).unwrap();
        assert_eq!(cipher.open("ann", &sealed).unwrap(), b"hush");
        assert_ne!(cipher.seal("ann", b"hush".to_vec()).unwrap(), sealed);
        assert_eq!(cipher.open("bob", &sealed), None);
        assert_eq!(other.open("ann", &sealed), None);
        assert_ne!(cipher.hide("ann"), other.hide("ann"));
        assert!(Cipher::new(&"a".repeat(31)).is_err());
    }
}
