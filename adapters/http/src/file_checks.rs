//! Holds what a resource shows of its files against what was sent.

use pubtx_contract::{Call, Check, CheckKind, File, Json, Miss};

use crate::profile::ReadBack;

use crate::requester::Requester;
use crate::response::cut;
use crate::scrubber::Scrubber;
use crate::template::Values;
use crate::variable::digest_in_base64;

const MAX_SHOWN_BYTES: usize = 80;

/// In hex, with or without `sha256:`, or in base64.
pub(crate) fn is_digest_of(digest: &str, file: &File) -> bool {
    digest.trim_start_matches("sha256:").eq_ignore_ascii_case(file.hex_digest())
        || digest == digest_in_base64(file)
}

impl Requester {
    /// `values.read` is the resource.
    pub async fn check_files(
        &self,
        read_back: &ReadBack,
        sent: &Json,
        values: &Values<'_>,
        scrubber: &Scrubber,
        call: &dyn Call,
    ) -> Result<Vec<Check>, Miss> {
        let mut checks = Vec::new();
        for (name, shown) in &read_back.files {
            let Some(file) = self.files.get(name).filter(|_| shown.is_shown(sent)) else { continue };
            let mut check = |fact: &str, expected: &str, observed: Option<&str>| {
                let passed = observed.is_some_and(|observed| observed.eq_ignore_ascii_case(expected));
                let observed =
                    cut(&scrubber.clean(observed.unwrap_or("(missing)")), MAX_SHOWN_BYTES).to_owned();
                checks.push(Check {
                    kind: CheckKind::Content,
                    subject: format!("file {name}: {fact}"),
                    expected: expected.to_owned(),
                    observed,
                    passed,
                });
            };
            let at = |pointer| values.read.at(pointer).and_then(Json::scalar);
            if let Some(pointer) = &shown.sha256 {
                let in_hex = |digest| if is_digest_of(digest, file) { file.hex_digest() } else { digest };
                check("sha256", file.hex_digest(), at(pointer).map(in_hex));
            }
            if let Some(pointer) = &shown.size {
                check("size", &file.size.to_string(), at(pointer));
            }
            if let Some(endpoint) = &shown.download {
                let digest = self.digest_of_download(self.request(endpoint, values)?, file, call).await?;
                check("download", &file.digest, Some(&digest));
            }
        }
        Ok(checks)
    }
}
