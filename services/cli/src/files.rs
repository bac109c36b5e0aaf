//! Files on this machine: those that a request uploads, and those that hold a payload or a secret.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use pubtx_client::{Client, Error};
use pubtx_contract::Digester;
use pubtx_proto as pb;

use crate::output::safe;
use crate::terminal;

/// With its digest and size, though it has not been uploaded.
pub fn describe(path: &Path) -> anyhow::Result<pb::File> {
    let digest = || {
        let (mut file, mut seen, mut piece) =
            (std::fs::File::open(path)?, Digester::default(), vec![0; 256 << 10]);
        while let size @ 1.. = file.read(&mut piece)? {
            seen.add(&piece[..size]);
        }
        std::io::Result::Ok(seen)
    };
    let seen = digest().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(pb::File { digest: seen.label(), size: Some(seen.size.cast_signed()), ..Client::describe_file(path) })
}

pub async fn upload(client: &Client, path: &Path) -> Result<pb::File, Error> {
    let bar = terminal::byte_progress(
        &safe(&Client::describe_file(path).name),
        path.metadata().map_or(0, |file| file.len()),
    );
    client.upload_with_progress(path, move |sent| bar.set_position(sent)).await
}

/// The same for a file that can be read again, through a restart of the server.
pub async fn upload_patiently(client: &Client, path: &Path, patience: Duration) -> anyhow::Result<pb::File> {
    let call = || async {
        match upload(client, path).await {
            Err(Error::Refused(status) | Error::NoAnswer(status)) => Err(status),
            other => Ok(other),
        }
    };
    Ok(client.patiently(patience, call).await??)
}

/// Reads no more than `limit` bytes. The path `-` means standard input.
pub fn read_up_to(path: &Path, limit: usize) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// What `--payload` or `--payload-file` gives. Empty if there is neither.
pub fn payload(text: Option<String>, file: Option<&Path>) -> anyhow::Result<String> {
    let Some(path) = file else { return Ok(text.unwrap_or_default()) };
    read_payload(path).with_context(|| format!("cannot read {}", path.display()))
}

fn read_payload(path: &Path) -> anyhow::Result<String> {
    const BYTE_ORDER_MARK: usize = 3;
    let limit = pb::MAX_PAYLOAD_BYTES + BYTE_ORDER_MARK + "\r\n".len();
    let bytes = read_up_to(path, limit + 1)?;
    anyhow::ensure!(bytes.len() <= limit, "it is larger than 1 MiB");
    Ok(pubtx_config::decode_text(bytes)?.trim_end().to_owned())
}
