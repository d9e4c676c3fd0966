//! A log file: a header with the format version, then frames. A frame is its length and CRC-32 as
//! little-endian `u32`s, then an encoded batch. Its writer holds a lock on it until it is sealed.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use launchtrace_proto::MAX_REQUEST_BYTES;
use launchtrace_proto::v1::Batch;
use prost::Message;

use crate::error::{At, Error, Result};
use crate::layout::{was_free, written_ns};

const HEADER: &[u8] = b"launchtrace log 1\n";
const HEADER_OF_ANY_VERSION: &[u8] = b"launchtrace log ";
const FRAME_HEAD: usize = 8;
const SECTOR_BYTES: u64 = 512;

pub struct LogWriter {
    file: File,
    path: PathBuf,
    pub bytes: u64,
}

impl LogWriter {
    pub fn create(path: PathBuf) -> Result<Self> {
        let mut file = File::create(&path).at(&path)?;
        file.lock().and_then(|()| file.write_all(HEADER)).at(&path)?;
        Ok(Self { file, path, bytes: 0 })
    }

    pub fn append(&mut self, encoded: &[u8]) -> Result<()> {
        let head = [(encoded.len() as u32).to_le_bytes(), crc32fast::hash(encoded).to_le_bytes()];
        self.bytes += (FRAME_HEAD + encoded.len()) as u64;
        self.file.write_all(head.as_flattened()).and_then(|()| self.file.write_all(encoded)).at(&self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at(&self.path)
    }
}

pub struct LogReader {
    file: File,
    path: PathBuf,
    /// Of the next frame; 0 before the header is read.
    pub offset: u64,
    /// When the log was last written, if damage has cost it a batch so far.
    pub loss_ns: Option<u64>,
    /// A search for a frame can end inside a batch, on bytes that nobody has checked.
    has_searched: bool,
}

impl LogReader {
    pub fn open(path: &Path, offset: u64) -> Result<Self> {
        Ok(Self { file: File::open(path).at(path)?, path: path.to_owned(), offset, loss_ns: None, has_searched: false })
    }

    /// Whether its writer has finished with it, or died.
    pub fn is_sealed(&self) -> Result<bool> {
        was_free(self.file.try_lock_shared()).at(&self.path)
    }

    /// `None` at the end. A frame cut short by a crash ends the log too: it was never acknowledged.
    /// Damage is named and passed over.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        while let Some(payload) = self.next_frame()? {
            let batch = match self.has_searched {
                true => Batch::decode_checked(&payload).ok(),
                false => Batch::decode(payload.as_slice()).ok(),
            };
            match batch {
                Some(batch) => return Ok(Some(batch)),
                None => self.note_loss(FRAME_HEAD + payload.len()),
            }
        }
        Ok(None)
    }

    pub fn skip_to_end(&mut self) -> Result<()> {
        while self.next_frame()?.is_some() {}
        Ok(())
    }

    /// The next payload whose checksum is right.
    fn next_frame(&mut self) -> Result<Option<Vec<u8>>> {
        let end = self.file_bytes()?;
        if self.offset == 0 {
            let Some(header) = self.read(0, HEADER.len(), end)? else { return Ok(None) };
            // Any other header is a damaged one, and the frames vouch for themselves.
            if header != HEADER && header.starts_with(HEADER_OF_ANY_VERSION) {
                let found = String::from_utf8_lossy(header.trim_ascii()).into_owned();
                return Err(Error::Format { path: self.path.clone(), found });
            }
            self.offset = HEADER.len() as u64;
        }
        while let Some((length, checksum)) = self.read(self.offset, FRAME_HEAD, end)?.as_deref().and_then(head) {
            match self.read(self.offset + FRAME_HEAD as u64, length, end)? {
                Some(payload) if is_sound(&payload, checksum) => {
                    self.offset += (FRAME_HEAD + length) as u64;
                    return Ok(Some(payload));
                }
                // The frame is being written, or was a moment ago.
                None if !self.is_sealed()? || self.file_bytes()? != end => break,
                _ => self.has_searched = true,
            }
            let Some(rest) = self.read(self.offset, (end - self.offset) as usize, end)? else { break };
            let lost = match search(&rest, length, checksum) {
                Some(Found::OwnEnd(at)) => {
                    tracing::warn!("{} is damaged at byte {}, but no batch is lost", self.path.display(), self.offset);
                    self.offset += at as u64;
                    return Ok(Some(rest[FRAME_HEAD..at].to_vec()));
                }
                Some(Found::SoundFrame(at)) => at,
                None if is_torn(self.offset, &rest, length) => break,
                None => rest.len(),
            };
            self.offset += lost as u64;
            self.note_loss(lost);
        }
        Ok(None)
    }

    /// Of the `bytes` that were just passed.
    fn note_loss(&mut self, bytes: usize) {
        let (path, start) = (self.path.display(), self.offset - bytes as u64);
        tracing::warn!("{path} is damaged, so the batches in {bytes} bytes from byte {start} are lost");
        self.loss_ns = Some(written_ns(&self.path));
    }

    fn file_bytes(&self) -> Result<u64> {
        Ok(self.file.metadata().at(&self.path)?.len())
    }

    /// `None` if they go past `end`.
    fn read(&self, offset: u64, length: usize, end: u64) -> Result<Option<Vec<u8>>> {
        if offset + length as u64 > end {
            return Ok(None);
        }
        let mut bytes = vec![0; length];
        match self.file.read_exact_at(&mut bytes, offset) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(bytes)).at(&self.path),
        }
    }
}

/// The length and the checksum that a frame states.
fn head(frame: &[u8]) -> Option<(usize, u32)> {
    let (length, rest) = frame.split_first_chunk()?;
    Some((u32::from_le_bytes(*length) as usize, u32::from_le_bytes(*rest.first_chunk()?)))
}

/// Zeros would pass for an empty payload.
fn is_sound(payload: &[u8], checksum: u32) -> bool {
    !payload.is_empty() && crc32fast::hash(payload) == checksum
}

enum Found {
    /// Only the frame's length was damaged.
    OwnEnd(usize),
    SoundFrame(usize),
}

/// Where to go on in `rest`, which begins with an unsound frame that states this length and checksum.
fn search(rest: &[u8], length: usize, checksum: u32) -> Option<Found> {
    let may_be_boundary = |at: &usize| {
        [FRAME_HEAD + length, rest.len()].contains(at) || rest.get(at + FRAME_HEAD..).is_some_and(begins_like_a_batch)
    };
    // Real frames do not overlap, so only look-alikes can use this up. It keeps the search linear.
    let mut budget = 4 * rest.len();
    let (mut own, mut hashed) = (crc32fast::Hasher::new(), FRAME_HEAD);
    for at in (FRAME_HEAD + 1..=rest.len()).filter(may_be_boundary) {
        own.update(&rest[std::mem::replace(&mut hashed, at)..at]);
        if own.clone().finalize() == checksum {
            return Some(Found::OwnEnd(at));
        }
        let Some((length, checksum)) = head(&rest[at..]) else { continue };
        let Some(payload) = rest[at + FRAME_HEAD..].get(..length) else { continue };
        budget = budget.checked_sub(length)?;
        if is_sound(payload, checksum) {
            return Some(Found::SoundFrame(at));
        }
    }
    None
}

/// Frames have no marker, but encoders write fields in order: the process first, and in it the id of 16 bytes.
fn begins_like_a_batch(payload: &[u8]) -> bool {
    const FIELD_1: u8 = 1 << 3 | 2;
    let [FIELD_1, process @ ..] = payload else { return false };
    let mut process = process;
    prost::encoding::decode_varint(&mut process).is_ok() && process.starts_with(&[FIELD_1, 16])
}

/// Whether the last frame, at `offset`, goes past what was written. A power cut can leave zeros for whole sectors.
fn is_torn(offset: u64, frame: &[u8], length: usize) -> bool {
    let Some(last) = frame.iter().rposition(|byte| *byte != 0) else { return true };
    let written = (offset + last as u64 + 1).next_multiple_of(SECTOR_BYTES) - offset;
    length <= MAX_REQUEST_BYTES && FRAME_HEAD + length > frame.len().min(written as usize)
}
