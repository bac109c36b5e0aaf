//! Reads a resource and holds it against what was sent.

use pubtx_contract::{Call, Check, CheckKind, Json, Miss, Purpose, Reading, fingerprint, sha256_label};
use url::Url;

use crate::defaults;
use crate::names::as_name;
use crate::normalize::{Normalizer, Spelling, is_unset};
use crate::outputs::outputs;
use crate::profile::{Compare, Owner, ReadBack};
use crate::requester::{Reply, Requester};
use crate::response::cut;
use crate::scrubber::Scrubber;
use crate::template::Values;
use crate::uncompared::uncompared;

const MAX_SNAPSHOT_BYTES: usize = 64 << 10;
/// How much of a value a check shows.
const PASSED_EXCERPT_BYTES: usize = 64;
const FAILED_EXCERPT_BYTES: usize = 240;

impl Requester {
    /// `sent` gives the payload, which is parsed only once there is something to compare it with.
    pub async fn read_back(
        &self,
        id: &str,
        sent: impl FnOnce() -> Json,
        call: &dyn Call,
    ) -> Result<Reading, Miss> {
        let reply = self.fetch(id, call).await?;
        let (read_back, sent) = (self.read_back_table()?, sent());
        let is_unshown =
            |name: &&String| !read_back.files.get(*name).is_some_and(|shown| shown.is_shown(&sent));
        let files = self.files.keys().filter(is_unshown).map(|name| format!("file {name}"));
        let reading = self.compare(id, reply, &sent, call).await?;
        let uncompared = reading.uncompared.into_iter().chain(files).collect();
        let address = (!self.operation.marks_with_key()).then(|| self.address(id)).transpose()?;
        Ok(Reading { address, uncompared, ..reading })
    }

    pub fn address(&self, id: &str) -> Result<u64, Miss> {
        let (read_back, values) = (self.read_back_table()?, Values { id, ..self.values() });
        // Where the credential is the scope, two accounts can have different resources at one URL.
        let scope = if matches!(read_back.account, Owner::Credential) { values.account } else { "" };
        let request = self.request(&read_back.endpoint, &values)?;
        let parts = [request.url.as_str(), scope].map(str::as_bytes);
        Ok(fingerprint(parts.into_iter().chain(request.body.as_deref())))
    }

    fn read_back_table(&self) -> Result<&ReadBack, Miss> {
        self.operation.read_back.as_ref().ok_or_else(|| Miss::new("the profile has no read-back"))
    }

    pub fn read_back_method(&self) -> String {
        self.read_back_table()
            .map(|table| format!("{} {}", table.endpoint.method, table.endpoint.path.source()))
            .unwrap_or_default()
    }

    /// Makes the read-back's first request.
    pub async fn fetch(&self, id: &str, call: &dyn Call) -> Result<Reply<'_>, Miss> {
        self.read(self.request(&self.read_back_table()?.endpoint, &Values { id, ..self.values() })?, call)
            .await
    }

    pub async fn compare(
        &self,
        id: &str,
        mut reply: Reply<'_>,
        sent: &Json,
        call: &dyn Call,
    ) -> Result<Reading, Miss> {
        let (operation, read_back, values) =
            (&self.operation, self.read_back_table()?, Values { id, ..self.values() });
        let age = reply.response.age();
        let may_be_pending = read_back.pending_if_sent.is_empty()
            || read_back
                .pending_if_sent
                .iter()
                .any(|field| sent.at(field).is_some_and(|value| !is_unset(value)));
        if may_be_pending && read_back.pending.as_ref().is_some_and(|pending| reply.response.matches(pending))
        {
            return Err(reply.not_yet("the resource is not ready yet"));
        }
        if !reply.response.is_whole()
            || reply.response.at(&read_back.root).is_none_or(|resource| *resource == Json::Null)
        {
            let place =
                if read_back.root.is_empty() { String::new() } else { format!(" at {:?}", &*read_back.root) };
            return Err(reply.miss(&format!("it holds no resource{place}")));
        }

        let mut whole = reply.response.json.take().unwrap_or(Json::Null);
        for (endpoint, into) in &read_back.then {
            let read = whole.at(&read_back.root).unwrap_or(&Json::Null);
            let more = Box::pin(self.read(self.request(endpoint, &Values { read, ..values })?, call)).await?;
            if !more.response.is_whole() || more.response.json.is_none() {
                return Err(more.miss("it holds no resource"));
            }
            // A token may have been renewed between the reads.
            reply.credential.to_mut().scrubber.include(&more.credential.scrubber);
            let slot = whole.slot(&[&*read_back.root, &**into].concat());
            *slot.ok_or_else(|| Miss::new("the resource is not an object"))? =
                more.response.json.unwrap_or(Json::Null);
        }
        let scrubber = &reply.credential.scrubber;
        let text = if read_back.then.is_empty() { reply.response.text } else { whole.canonical() };
        let mut body = scrubber.clean_body(&text, Some(&whole));
        let (body_hash, truncated) = (sha256_label(body.as_bytes()), body.len() > MAX_SNAPSHOT_BYTES);
        if truncated {
            body = cut(&body, MAX_SNAPSHOT_BYTES).to_owned();
        }
        let resource = whole.at(&read_back.root).unwrap_or(&Json::Null);
        let mut checks = self.checks(read_back, resource, &Values { payload: sent, ..values }, scrubber)?;
        // Another resource's file is not worth a download.
        if !read_back.files.is_empty()
            && checks.iter().all(|check| check.passed || check.kind == CheckKind::Content)
        {
            checks.extend(
                Box::pin(self.check_files(
                    read_back,
                    sent,
                    &Values { read: resource, ..values },
                    scrubber,
                    call,
                ))
                .await?,
            );
        }
        for Check { subject, expected, observed, passed, .. } in &checks {
            call.narrate(&|| {
                format!(
                    "check {subject}: {}; expected {expected:?}, read {observed:?}",
                    if *passed { "passed" } else { "FAILED" }
                )
            });
        }
        Ok(Reading {
            method: self.read_back_method(),
            address: None,
            version: read_back
                .version
                .as_ref()
                .and_then(|version| resource.at(version))
                .map(|version| fingerprint([version.canonical().as_bytes()])),
            gone: None,
            witness_miss: None,
            age,
            checks,
            uncompared: uncompared(operation, read_back, sent),
            // An amendment may be of nothing but what the profile requires.
            has_no_content: (!self.files.is_empty()
                && !read_back.files.values().any(|shown| shown.is_shown(sent)))
                || (operation.create.endpoint.purpose == Purpose::Amend && read_back.compare.is_empty()),
            outputs: outputs(operation, &Values { read: resource, ..values }, scrubber),
            body,
            body_hash,
            truncated,
        })
    }

    /// The names under which the provider knows itself: that of its address, and those that the resource shows.
    pub fn own_hosts(&self, compare: &Compare, resource: &Json) -> Vec<String> {
        if !compare.normalize.contains(&Normalizer::LocalMentions) {
            return Vec::new();
        }
        let shown = compare.own_urls.iter().filter_map(|pointer| resource.at(pointer)?.scalar());
        let urls = shown.chain([self.account.provider.base_url()]).filter_map(|url| Url::parse(url).ok());
        urls.filter_map(|url| url.host_str().map(str::to_owned)).collect()
    }

    fn checks(
        &self,
        read_back: &ReadBack,
        resource: &Json,
        values: &Values<'_>,
        scrubber: &Scrubber,
    ) -> Result<Vec<Check>, Miss> {
        let mut checks = Checks { done: Vec::new(), scrubber };
        let id = read_back.id.find(resource, values);
        checks.add_equal(CheckKind::Id, "id", values.id, id.as_deref());
        match &read_back.account {
            Owner::Field(pointer) => {
                checks.add_equal(
                    CheckKind::Account,
                    "account",
                    values.account,
                    resource.at(pointer).and_then(Json::scalar),
                );
            }
            Owner::Credential => checks.add(
                CheckKind::Account,
                "account",
                values.account,
                Some("the credential's scope"),
                true,
            ),
        }
        if let Some(marker) = &self.operation.marker {
            let keys = marker.keys_in(resource, values.key.len());
            let keys = Vec::from_iter(keys.into_iter().map(as_name));
            let shown = keys.iter().find(|key| **key == self.mark).or(keys.first());
            checks.add_equal(CheckKind::Marker, "marker", &self.mark, shown.map(String::as_str));
        }
        for compare in &read_back.compare {
            let read = compare.read_in(resource);
            if compare.is_removed {
                let passed = read.is_none_or(|read| is_unset(read) || *read == Json::Bool(false));
                checks.add_values(CheckKind::Content, &compare.read, &Json::Null, read, passed);
                continue;
            }
            let Some(sent) = compare.sent_in(values.payload) else { continue };
            let read = read.map(|read| defaults::without(&self.operation, (&compare.sent, sent), read));
            let read = read.as_deref();
            let spelling =
                Spelling { normalizers: compare.normalize.clone(), hosts: self.own_hosts(compare, resource) };
            let passed = spelling.matches(sent, read);
            checks.add_values(CheckKind::Content, &compare.read, sent, read, passed);
        }
        for (pointer, wanted) in &read_back.require {
            let wanted = wanted.fill(values)?;
            let read = resource.at(pointer);
            checks.add_values(
                CheckKind::State,
                pointer,
                &wanted.0,
                read,
                read.is_some_and(|read| wanted.allows(read)),
            );
        }
        for pointer in &read_back.absent {
            let read = resource.at(pointer);
            checks.add_values(
                CheckKind::State,
                pointer,
                &Json::Null,
                read,
                read.is_none_or(|read| *read == Json::Null),
            );
        }
        Ok(checks.done)
    }
}

struct Checks<'a> {
    done: Vec<Check>,
    scrubber: &'a Scrubber,
}

impl Checks<'_> {
    fn add_equal(&mut self, kind: CheckKind, subject: &str, expected: &str, observed: Option<&str>) {
        self.add(kind, subject, expected, observed, observed == Some(expected));
    }

    fn add_values(
        &mut self,
        kind: CheckKind,
        subject: &str,
        expected: &Json,
        observed: Option<&Json>,
        passed: bool,
    ) {
        match (expected, observed) {
            (Json::String(expected), Some(Json::String(observed))) => {
                self.add(kind, subject, expected, Some(observed), passed)
            }
            _ => self.add(
                kind,
                subject,
                &expected.canonical(),
                observed.map(Json::canonical).as_deref(),
                passed,
            ),
        }
    }

    fn add(&mut self, kind: CheckKind, subject: &str, expected: &str, observed: Option<&str>, passed: bool) {
        let (expected, observed) =
            (self.scrubber.cleaned(expected), self.scrubber.cleaned(observed.unwrap_or("(missing)")));
        // A long value is shown around the place where the two part.
        let shared = if passed {
            0
        } else {
            expected.bytes().zip(observed.bytes()).take_while(|(left, right)| left == right).count()
        };
        let size =
            if passed && kind == CheckKind::Content { PASSED_EXCERPT_BYTES } else { FAILED_EXCERPT_BYTES };
        let [expected, observed] =
            [expected, observed].map(|text| excerpt(&text, shared.saturating_sub(size / 2), size));
        self.done.push(Check { kind, subject: subject.to_owned(), expected, observed, passed });
    }
}

fn excerpt(text: &str, start: usize, size: usize) -> String {
    if text.len() <= size {
        return text.to_owned();
    }
    let rest = &text[text.floor_char_boundary(start)..];
    let dots = |is_cut| if is_cut { "…" } else { "" };
    [dots(rest.len() < text.len()), cut(rest, size), dots(rest.len() > size)].concat()
}
