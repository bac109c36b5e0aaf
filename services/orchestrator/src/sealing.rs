//! Seals what the ledger holds of secrets, with AES-256-GCM. A sealed value is a random nonce, the
//! ciphertext and its tag. It opens only in its own context, so it cannot be moved to another row.

use pubtx_ledger::Seal;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

/// The first seals, and any of them opens.
pub(crate) struct Keys {
    first: LessSafeKey,
    others: Vec<LessSafeKey>,
}

/// From 32 bytes in base64.
pub(crate) fn key(text: &str) -> Option<LessSafeKey> {
    let bytes = data_encoding::BASE64.decode(text.as_bytes()).ok()?;
    UnboundKey::new(&AES_256_GCM, &bytes).ok().map(LessSafeKey::new)
}

/// Each part with its length, so that two different lists never give the same bytes.
pub(crate) fn context(parts: &[&str]) -> Vec<u8> {
    parts.iter().flat_map(|part| (part.len() as u64).to_be_bytes().into_iter().chain(part.bytes())).collect()
}

impl Keys {
    /// `None` for no keys.
    pub fn new(mut keys: Vec<LessSafeKey>) -> Option<Self> {
        (!keys.is_empty()).then(|| Self { first: keys.remove(0), others: keys })
    }
}

impl Seal for Keys {
    /// `None` if the system has no randomness.
    fn seal(&self, context: &[u8], plain: &[u8]) -> Option<Vec<u8>> {
        let (mut nonce, mut sealed) = ([0; NONCE_LEN], plain.to_vec());
        getrandom::fill(&mut nonce).ok()?;
        self.first
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut sealed)
            .ok()?;
        Some([&nonce[..], &sealed].concat())
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, rest) = sealed.split_first_chunk()?;
        [&self.first].into_iter().chain(&self.others).find_map(|key| {
            let mut bytes = rest.to_vec();
            key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(context), &mut bytes)
                .ok()
                .map(|plain| plain.to_vec())
        })
    }
}

/// Text from the system's source of randomness, fit for a bearer token.
pub fn random_token() -> anyhow::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("the system has no randomness: {error}"))?;
    Ok(data_encoding::HEXLOWER.encode(&bytes))
}
