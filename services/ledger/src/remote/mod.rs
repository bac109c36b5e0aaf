//! A ledger that is kept in a git remote or a bucket, for runs that have no disk of their own.
//!
//! A run works on a local copy. The `mirror` stores that whole, as one sealed `image`, before any send and before any
//! outcome is reported. Each write replaces exactly the version that was read, and that alone keeps two runs from both
//! sending. The lease only spares them a race that one would lose.

mod bucket;
mod git;
mod image;
mod mirror;
mod scratch;
mod shelf;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pubtx_contract::{Backoff, Span};

use tokio::sync::watch;

pub use self::image::Seal;
use self::image::{Header, Image};
pub(crate) use self::mirror::Mirror;
pub use self::mirror::REMOTE_WRITE_INTERVAL;
use self::mirror::Start;
use self::scratch::Scratch;
pub use self::shelf::RemoteError;
use self::shelf::{Shelf, Version};
use crate::keeper::Keeper;
use crate::queries::files;
use crate::{Connections, Halt, OpenError, Options, Tenure, sqlite};

const BETWEEN_LOOKS: Backoff = Backoff { first: Span::millis(250), longest: Span::seconds(3) };

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Address {
    /// A remote's name or URL, and the folder whose repository knows it.
    Git { remote: String, folder: PathBuf },
    /// `BUCKET/KEY`
    Bucket(String),
}

#[derive(Clone)]
pub(crate) struct Place {
    address: Address,
    scratch: Arc<Scratch>,
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for Place {}

impl Place {
    pub fn new(address: Address) -> std::io::Result<Self> {
        Ok(Self { address, scratch: Scratch::new()?.into() })
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    fn copy(&self) -> PathBuf {
        self.folder().join("ledger.db")
    }

    async fn shelf(&self) -> Result<Box<dyn Shelf>, RemoteError> {
        Ok(match &self.address {
            Address::Git { remote, folder } => Box::new(git::Git::find(remote, folder, self.folder()).await?),
            Address::Bucket(place) => Box::new(bucket::Bucket::at(place)?),
        })
    }

    async fn put_copy(&self, image: Option<Image>) -> Result<PathBuf, OpenError> {
        let path = self.copy();
        let ledger = image.map(Image::unpack).transpose()?.unwrap_or_default();
        tokio::fs::write(&path, ledger).await.map_err(|error| OpenError::File(path.clone(), error))?;
        Ok(path)
    }
}

async fn read(shelf: &dyn Shelf, seal: &dyn Seal) -> Result<Option<(Version, Image)>, RemoteError> {
    shelf.read().await?.map(|(version, bytes)| Ok((version, Image::open(&bytes, seal)?))).transpose()
}

fn seal_of(options: &Options) -> Result<Arc<dyn Seal>, RemoteError> {
    options.seal.clone().ok_or(RemoteError::NoKeys)
}

/// Copies the ledger to a file, only to be read.
pub(crate) async fn download(place: &Place, options: &Options) -> Result<PathBuf, OpenError> {
    let found = read(&*place.shelf().await?, &*seal_of(options)?).await?;
    place.put_copy(found.map(|(_, image)| image)).await
}

pub(crate) async fn open(
    place: &Place,
    options: &Options,
    halt: &watch::Sender<Option<Halt>>,
) -> Result<(Connections, Keeper), OpenError> {
    let (seal, shelf) = (seal_of(options)?, place.shelf().await?);
    let (found, is_anothers) = await_turn(&*shelf, &*seal, options).await?;
    let (version, image) = found.unzip();
    let seen = image.as_ref().map(|image| image.header.progress());
    if seen.is_none() {
        (options.tell)("There is no ledger at ledger.url yet, so nothing counts as published.");
    }
    let connections = sqlite::open_copy(&place.put_copy(image).await?).await?;
    if !options.keeps_files {
        connections.control.run(&files::forget_all()).await?;
    }
    let start = Start { place: place.clone(), shelf, seal, version, seen, is_anothers, halt: halt.clone() };
    let mirror = Mirror::start(start, connections.reader.clone(), options).await?;
    Ok((connections, Keeper::Remote(mirror)))
}

/// Reads the ledger once no other run holds its lease. A glance reads it at once, and says whether one does.
async fn await_turn(
    shelf: &dyn Shelf,
    seal: &dyn Seal,
    options: &Options,
) -> Result<(Option<(Version, Image)>, bool), RemoteError> {
    let (mut watched, mut looks): (Option<(Header, Instant)>, _) = (None, 0);
    loop {
        let found = read(shelf, seal).await?;
        let Some(header) = found.as_ref().map(|(_, image)| image.header) else { return Ok((found, false)) };
        // Its holder's clock may be ahead, so a lease that stands still for its own length has run out too.
        let since = watched.filter(|(seen, _)| *seen == header).map(|(_, since)| since);
        let left = header
            .lease_left(options.skew)
            .min(header.lease.to_std().saturating_sub(since.map_or(Duration::ZERO, |since| since.elapsed())));
        if left.is_zero() || options.tenure == Tenure::Glance {
            return Ok((found, !left.is_zero()));
        }
        let is_renewed = since.is_none() && watched.is_some_and(|(seen, _)| seen.writer == header.writer);
        if is_renewed && header.is_server && options.tenure != Tenure::Server {
            return Err(RemoteError::Served);
        }
        if looks == 0 {
            (options.tell)(&format!(
                "Another run has the ledger. This one goes on when that ends, or within {} if it has died.",
                header.lease
            ));
        }
        watched = Some((header, since.unwrap_or_else(Instant::now)));
        looks += 1;
        tokio::time::sleep(BETWEEN_LOOKS.after(looks).to_std().min(left)).await;
    }
}
