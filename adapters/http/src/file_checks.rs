//! Holds what a resource shows of its files against what was sent.

use pubtx_contract::{Call, Check, CheckKind, Json, Miss};

use crate::profile::ReadBack;
use crate::request::{Direction, Transfer};
use crate::requester::Requester;
use crate::response::cut;
use crate::scrubber::Scrubber;
use crate::template::Values;
use crate::variable::digest_in_base64;

const MAX_SHOWN_BYTES: usize = 80;

impl Requester {
    /// `values.read` is the resource.
    pub async fn check_files(
        &self,
        read_back: &ReadBack,
        values: &Values<'_>,
        scrubber: &Scrubber,
        call: &dyn Call,
    ) -> Result<Vec<Check>, Miss> {
        let mut checks = Vec::new();
        for (name, shown) in &read_back.files {
            let Some(file) = self.files.get(name) else { continue };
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
                let in_hex = |digest| {
                    if digest == digest_in_base64(file) {
                        file.hex_digest()
                    } else {
                        str::trim_start_matches(digest, "sha256:")
                    }
                };
                check("sha256", file.hex_digest(), at(pointer).map(in_hex));
            }
            if let Some(pointer) = &shown.size {
                check("size", &file.size.to_string(), at(pointer));
            }
            if let Some(endpoint) = &shown.download {
                let mut request = self.request(endpoint, values)?;
                request.transfer = Some(Transfer {
                    direction: Direction::Down { size: file.size },
                    patience: self.operation.create.timeout.to_std(),
                });
                let reply = self.read(request, call).await?;
                // A 202 or a 206 is not the file yet.
                let digest = reply.response.digest.as_deref().filter(|_| reply.response.status == 200);
                check(
                    "download",
                    &file.digest,
                    Some(digest.ok_or_else(|| reply.not_yet("it is not the file"))?),
                );
            }
        }
        Ok(checks)
    }
}
