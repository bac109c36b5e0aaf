//! Keeps uploads off the last of a disk, which the ledger may share.

use std::io;
use std::path::Path;

use crate::{FileStore, StoreError};

/// Or a tenth of a smaller disk.
const RESERVE_BYTES: u64 = 512 << 20;

/// How many bytes are free, and of how many.
#[cfg(unix)]
fn space(folder: &Path) -> Option<(u64, u64)> {
    // The folder is made by the first upload.
    let disk = folder.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())?;
    Some((disk.f_bavail.saturating_mul(disk.f_frsize), disk.f_blocks.saturating_mul(disk.f_frsize)))
}

#[cfg(not(unix))]
fn space(_: &Path) -> Option<(u64, u64)> {
    None
}

/// A file system that gives no size has no limit that can be known.
fn has_room(bytes: u64, (free, total): (u64, u64)) -> bool {
    total == 0 || free.saturating_sub(bytes) >= RESERVE_BYTES.min(total / 10)
}

impl FileStore {
    pub fn require_room(&self, bytes: u64) -> Result<(), StoreError> {
        if self.folder.as_deref().and_then(space).is_none_or(|space| has_room(bytes, space)) {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::StorageFull, "the rest of its disk is kept for the ledger").into())
    }
}

#[cfg(test)]
mod tests {
    use super::has_room;

    #[test]
    fn a_tenth_of_a_small_disk_is_kept_and_half_a_gibibyte_of_a_large_one() {
        assert!(has_room(40, (50, 100)) && !has_room(41, (50, 100)));
        assert!(has_room(512 << 20, (1 << 30, 1 << 40)) && !has_room(513 << 20, (1 << 30, 1 << 40)));
        assert!(has_room(1, (0, 0)));
    }
}
