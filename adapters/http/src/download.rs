//! Fetches a file from wherever the provider keeps it. Unlike an API's answer, it may be behind redirects, and is
//! hashed as it is stored.

use http::header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, PRAGMA};
use pubtx_contract::{Call, File, Miss};

use crate::request::{Direction, Request, Transfer};
use crate::requester::Requester;
use crate::urls::plain_url;

const MAX_REDIRECTS: usize = 5;

impl Requester {
    pub async fn digest_of_download(
        &self,
        mut request: Request,
        file: &File,
        call: &dyn Call,
    ) -> Result<String, Miss> {
        let (mut redirects, mut decodes) = (0, false);
        loop {
            request.transfer = Some(Transfer {
                direction: Direction::Down { size: file.size, decodes },
                patience: self.operation.create.timeout.to_std(),
            });
            let reply = self.read(request.clone(), call).await?;
            let response = &reply.response;
            let target =
                response.header("location").filter(|_| matches!(response.status, 301..=303 | 307 | 308));
            if let Some(target) = target {
                redirects += 1;
                if redirects > MAX_REDIRECTS {
                    return Err(Miss::new("the download redirects too often"));
                }
                request = self.redirected(request, target)?;
                continue;
            }
            // A 202 or a 206 is not the file yet.
            let digest = response.digest.as_ref().filter(|_| response.status == 200);
            let digest = digest.ok_or_else(|| reply.not_yet("it is not the file"))?;
            // An encoding is the stored file's own, or else was added on the way although none was accepted.
            if *digest == file.digest || decodes || response.header("content-encoding").is_none() {
                return Ok(digest.clone());
            }
            decodes = true;
        }
    }

    /// It carries neither the credential nor the profile's headers.
    fn redirected(&self, mut request: Request, target: &str) -> Result<Request, Miss> {
        let url = request.url.join(target).ok().and_then(|mut url| {
            url.set_fragment(None);
            plain_url(url.as_str())
        });
        let url = url.ok_or_else(|| Miss::new("the download redirects to no plain HTTP address"))?;
        if request.url.scheme() == "https" && url.scheme() != "https" {
            return Err(Miss::new("the download redirects from HTTPS to HTTP"));
        }
        if !self.account.provider.may_be_led_to(&url) {
            return Err(Miss::new("the download redirects to an address that is not public"));
        }
        let kept = [ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, PRAGMA].into_iter();
        request.headers =
            kept.filter_map(|name| Some((name.clone(), request.headers.get(name)?.clone()))).collect();
        Ok(Request { url, is_anonymous: true, is_redirected: true, ..request })
    }
}
