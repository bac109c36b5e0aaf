//! Reading the files that people write: configs, profiles and secrets.

#[cfg(test)]
mod properties;
mod schema;
mod secret;
mod toml_file;
mod values;

use std::io;
use std::path::Path;

pub use self::secret::{Secret, SecretSource, as_pasted};
pub use self::toml_file::{FileError, TomlFile};
pub use self::values::{ByteCount, BytesPerSecond, Date, PerSecond};

/// A UTF-8 file without its byte-order mark.
pub fn read_text(path: &Path) -> io::Result<String> {
    decode_text(std::fs::read(path)?)
}

pub fn decode_text(bytes: Vec<u8>) -> io::Result<String> {
    // UTF-16 without a byte-order mark is valid UTF-8, but full of NULs.
    let unfit = |cause| io::Error::new(io::ErrorKind::InvalidData, cause);
    let mut text = String::from_utf8(bytes).map_err(|_| unfit("it is not UTF-8 text; save it as UTF-8"))?;
    if text.contains('\0') {
        return Err(unfit("it is not UTF-8 text, or has a NUL character; save it as UTF-8, without that"));
    }
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}
