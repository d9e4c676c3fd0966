//! Reads this process's memory, either directly or in a way that cannot fault.
#![allow(unsafe_code)]

use bytemuck::Pod;

pub trait Memory {
    fn read<T: Pod>(&mut self, address: usize) -> Option<T>;

    /// A pointer that is not null.
    #[inline]
    fn pointer(&mut self, address: usize) -> Option<usize> {
        self.read(address).filter(|pointer| *pointer != 0)
    }

    /// Shows some bytes to `visit`.
    fn with_bytes<R>(&mut self, address: usize, length: usize, visit: impl FnOnce(&[u8]) -> R) -> Option<R>;
}

/// As fast as any load.
pub struct Direct(());

impl Direct {
    /// # Safety
    /// Every address that is read through it must be mapped.
    #[inline]
    pub unsafe fn new() -> Self {
        Self(())
    }
}

impl Memory for Direct {
    #[inline]
    fn read<T: Pod>(&mut self, address: usize) -> Option<T> {
        // SAFETY: the promise made to `new`. Any bytes are a valid `T`.
        Some(unsafe { (address as *const T).read_unaligned() })
    }

    #[inline]
    fn with_bytes<R>(&mut self, address: usize, length: usize, visit: impl FnOnce(&[u8]) -> R) -> Option<R> {
        // SAFETY: the promise made to `new`.
        Some(visit(unsafe { std::slice::from_raw_parts(address as *const u8, length) }))
    }
}

/// A block never spans two pages, so it is either all mapped or not at all.
const BLOCK_BYTES: usize = 1024;
const BLOCKS: usize = 16;

/// Asks the kernel, which answers a bad address with an error. It keeps the last few blocks, so
/// make one for each look at memory.
pub struct Checked {
    pid: libc::pid_t,
    starts: [Option<usize>; BLOCKS],
    blocks: Vec<u8>,
}

impl Checked {
    pub fn new() -> Self {
        Self { pid: std::process::id() as libc::pid_t, starts: [None; BLOCKS], blocks: vec![0; BLOCKS * BLOCK_BYTES] }
    }

    /// False where a sandbox refuses the system call.
    pub fn works() -> bool {
        static KNOWN: u64 = 1;
        Self::new().read(&raw const KNOWN as usize) == Some(KNOWN)
    }

    fn fill(&mut self, mut address: usize, mut out: &mut [u8]) -> Option<()> {
        while !out.is_empty() {
            let (start, place) = (address - address % BLOCK_BYTES, address / BLOCK_BYTES % BLOCKS);
            let block = &mut self.blocks[place * BLOCK_BYTES..][..BLOCK_BYTES];
            if self.starts[place] != Some(start) {
                let to = libc::iovec { iov_base: block.as_mut_ptr().cast(), iov_len: BLOCK_BYTES };
                let from = libc::iovec { iov_base: start as *mut _, iov_len: BLOCK_BYTES };
                // SAFETY: `to` is a buffer of ours, and the kernel checks `from`.
                let copied = unsafe { libc::process_vm_readv(self.pid, &to, 1, &from, 1, 0) };
                self.starts[place] = (copied == BLOCK_BYTES as isize).then_some(start);
                self.starts[place]?;
            }
            let rest = &block[address - start..];
            let part = out.split_off_mut(..out.len().min(rest.len()))?;
            part.copy_from_slice(&rest[..part.len()]);
            address = address.checked_add(part.len())?;
        }
        Some(())
    }
}

impl Memory for Checked {
    fn read<T: Pod>(&mut self, address: usize) -> Option<T> {
        let mut value = T::zeroed();
        self.fill(address, bytemuck::bytes_of_mut(&mut value)).map(|()| value)
    }

    fn with_bytes<R>(&mut self, address: usize, length: usize, visit: impl FnOnce(&[u8]) -> R) -> Option<R> {
        let mut bytes = vec![0; length];
        self.fill(address, &mut bytes).map(|()| visit(&bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checked_read_gives_what_is_there_and_nothing_for_a_bad_address() {
        let bytes = Vec::from_iter((0..40_000).map(|at| (at % 251) as u8));
        let (mut random, mut memory) = (fastrand::Rng::with_seed(1), Checked::new());
        for _ in 0..200 {
            let (start, length) = (random.usize(..30_000), random.usize(..10_000));
            let read = memory.with_bytes(bytes.as_ptr() as usize + start, length, <[u8]>::to_vec);
            assert_eq!(read.as_deref(), Some(&bytes[start..start + length]));
        }
        assert_eq!([0, 8, usize::MAX - 3].map(|address| memory.read::<u64>(address)), [None; 3]);
    }
}
