//! A body that carries files. Each is checked against its digest as it goes, and its last bytes are kept
//! back until the two agree, so a damaged file never arrives whole.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use parking_lot::Mutex;
use pubtx_contract::{Call, Digester, File, FileBytes, FileFault};
use reqwest::multipart::{Form, Part};
use reqwest::{Body, RequestBuilder};

#[derive(Clone)]
pub(crate) enum Upload {
    Raw(File),
    Multipart { fields: Vec<(String, String)>, has_json_field: bool, files: Vec<(String, File)> },
}

/// What a transfer's body tells the sender who waits for it.
#[derive(Clone)]
pub(crate) struct Progress(Arc<Mutex<Seen>>);

struct Seen {
    last_moved: Instant,
    fault: Option<(String, FileFault)>,
}

impl Progress {
    pub fn start() -> Self {
        Self(Arc::new(Mutex::new(Seen { last_moved: Instant::now(), fault: None })))
    }

    pub fn moved(&self) {
        self.0.lock().last_moved = Instant::now();
    }

    pub fn last_moved(&self) -> Instant {
        self.0.lock().last_moved
    }

    /// The name of the file that broke the request off, and what was wrong with it.
    pub fn fault(&self) -> Option<(String, FileFault)> {
        self.0.lock().fault.clone()
    }

    fn fail(&self, file: &File, fault: FileFault) -> io::Error {
        self.0.lock().fault = Some((file.name.clone(), fault.clone()));
        io::Error::other(fault)
    }
}

impl Upload {
    /// For a preview: each field, and a note in place of each file.
    pub fn describe(&self) -> String {
        let note = |File { digest, name, media_type, size }: &File| {
            format!("(the file {name:?}: {media_type}, {size} bytes, {digest})")
        };
        let (fields, files) = match self {
            Self::Raw(file) => return note(file),
            Self::Multipart { fields, files, .. } => (fields, files),
        };
        let fields = fields.iter().map(|(name, value)| format!("{name}: {value}"));
        fields
            .chain(files.iter().map(|(name, file)| format!("{name}: {}", note(file))))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Each file of a multipart body, whole and checked.
    pub async fn read(
        self,
        deadline: Instant,
        progress: &Progress,
        call: &dyn Call,
    ) -> io::Result<Vec<(String, File, Vec<u8>)>> {
        let Self::Multipart { files, .. } = self else { return Ok(Vec::new()) };
        let mut whole = Vec::new();
        for (name, file) in files {
            let source = call.open_file(&file.digest).await.map_err(|fault| progress.fail(&file, fault))?;
            let pieces: Vec<_> =
                checked(file.clone(), source, deadline, progress.clone()).try_collect().await?;
            whole.push((name, file, pieces.concat()));
        }
        Ok(whole)
    }

    /// Opens the files, and makes them the request's body. No piece of one goes after `deadline`.
    pub async fn attach(
        self,
        client: &reqwest::Client,
        mut request: reqwest::Request,
        (open_by, deadline): (Instant, Instant),
        progress: &Progress,
        call: &dyn Call,
    ) -> io::Result<reqwest::Request> {
        let open = async |file: &File| {
            // A slow store must fail as "not sent". If the transfer's own timeout came first, the outcome would be
            // unknown.
            let opened = tokio::time::timeout_at(open_by.into(), call.open_file(&file.digest)).await;
            let opened =
                opened.unwrap_or_else(|_| Err(FileFault::Unreachable("it did not answer in time".into())));
            let bytes = opened.map_err(|fault| progress.fail(file, fault))?;
            progress.moved();
            io::Result::Ok(Body::wrap_stream(checked(file.clone(), bytes, deadline, progress.clone())))
        };
        match self {
            Self::Raw(file) => {
                request.headers_mut().insert(CONTENT_LENGTH, file.size.into());
                *request.body_mut() = Some(open(&file).await?);
                Ok(request)
            }
            Self::Multipart { fields, has_json_field, files } => {
                let mut form = Form::new();
                for (name, value) in fields {
                    let part = Part::text(value);
                    form = form.part(
                        name,
                        if has_json_field {
                            part.mime_str("application/json").map_err(io::Error::other)?
                        } else {
                            part
                        },
                    );
                }
                for (name, file) in files {
                    let part = Part::stream_with_length(open(&file).await?, file.size).file_name(file.name);
                    form = form.part(name, part.mime_str(&file.media_type).map_err(io::Error::other)?);
                }
                request.headers_mut().remove(CONTENT_TYPE);
                RequestBuilder::from_parts(client.clone(), request)
                    .multipart(form)
                    .build()
                    .map_err(io::Error::other)
            }
        }
    }
}

struct Reader {
    file: File,
    source: FileBytes,
    seen: Digester,
    kept_back: Option<Bytes>,
    has_ended: bool,
}

impl Reader {
    /// Gives each piece only once the next has arrived, so that the last is still here when the digest is checked.
    async fn next_piece(&mut self) -> Result<Option<Bytes>, FileFault> {
        while !self.has_ended {
            let Some(piece) = self.source.next().await.transpose()? else {
                self.has_ended = true;
                let is_intact = self.seen.size == self.file.size && self.seen.label() == self.file.digest;
                return if is_intact { Ok(self.kept_back.take()) } else { Err(FileFault::Damaged) };
            };
            self.seen.add(&piece);
            if self.seen.size > self.file.size {
                return Err(FileFault::Damaged);
            }
            if !piece.is_empty()
                && let Some(earlier) = self.kept_back.replace(piece)
            {
                return Ok(Some(earlier));
            }
        }
        Ok(None)
    }
}

fn checked(
    file: File,
    source: FileBytes,
    deadline: Instant,
    progress: Progress,
) -> impl Stream<Item = io::Result<Bytes>> {
    let reader = Reader { file, source, seen: Digester::default(), kept_back: None, has_ended: false };
    stream::try_unfold((reader, progress), move |(mut reader, progress)| async move {
        let piece = reader.next_piece().await.map_err(|fault| progress.fail(&reader.file, fault))?;
        if piece.is_some() && Instant::now() >= deadline {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                "the deadline passed before the file was written",
            ));
        }
        progress.moved();
        Ok(piece.map(|piece| (piece, (reader, progress))))
    })
}
