//! Reads and edits the tables of a program or library that is loaded.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_RELACOUNT: usize = 0x6fff_fff9;

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: usize,
    symbol_and_type: u64,
    addend: i64,
}

pub struct Object<'a>(pub &'a dl_phdr_info);

impl Object<'_> {
    pub fn base(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (&Elf64_Phdr, Range<usize>)> {
        // SAFETY: the dynamic linker gives this many program headers.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base().wrapping_add(header.p_vaddr as usize);
            (header, start..start + header.p_memsz as usize)
        })
    }

    /// `None` for an address outside the object.
    pub fn protection_at(&self, address: usize) -> Option<c_int> {
        let (header, _) = self.segments(libc::PT_LOAD).find(|(_, range)| range.contains(&address))?;
        // The linker protects only whole pages of what is read-only after relocation.
        if self
            .segments(libc::PT_GNU_RELRO)
            .any(|(_, range)| (page_of(range.start)..page_of(range.end)).contains(&address))
        {
            return Some(libc::PROT_READ);
        }
        let flags = [(libc::PF_R, libc::PROT_READ), (libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        Some(flags.iter().filter(|(flag, _)| header.p_flags & flag != 0).map(|(_, protection)| protection).sum())
    }

    /// Whether `bytes` are among its notes, as its build id is.
    pub fn has_note(&self, bytes: &[u8]) -> bool {
        self.segments(libc::PT_NOTE).filter(|(_, range)| self.protection_at(range.start).is_some()).any(|(_, range)| {
            // SAFETY: the segment lies in a loaded one.
            let notes = unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
            notes.windows(bytes.len()).any(|window| window == bytes)
        })
    }

    fn tag(&self, wanted: usize) -> Option<usize> {
        let (_, range) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the dynamic segment is an array of tags and values.
        let entries = unsafe { std::slice::from_raw_parts(range.start as *const [usize; 2], range.len() / 16) };
        entries.iter().take_while(|[tag, _]| *tag != 0).find(|[tag, _]| *tag == wanted).map(|[_, value]| *value)
    }

    /// Whether the linker has added the base to the entry depends on the architecture.
    fn table_at(&self, tag: usize) -> Option<usize> {
        let start = self.tag(tag)?;
        [start, start.wrapping_add(self.base())].into_iter().find(|start| self.protection_at(*start).is_some())
    }

    /// The words that hold the address of some symbol, each with that symbol's number.
    pub fn bound_slots(&self) -> impl Iterator<Item = (usize, usize)> {
        let table = |start, size| -> Option<&[Relocation]> {
            let (start, count) = (self.table_at(start)?, self.tag(size)? / size_of::<Relocation>());
            // SAFETY: the two tags give a loaded table's address and its size in bytes.
            Some(unsafe { std::slice::from_raw_parts(start as *const _, count) })
        };
        let data = table(DT_RELA, DT_RELASZ).unwrap_or_default().iter().skip(self.tag(DT_RELACOUNT).unwrap_or(0));
        let relocations = data.chain(table(DT_JMPREL, DT_PLTRELSZ).unwrap_or_default());
        let slots =
            relocations.map(|entry| (self.base().wrapping_add(entry.offset), (entry.symbol_and_type >> 32) as usize));
        slots.filter(|(slot, symbol)| *symbol != 0 && slot.is_multiple_of(size_of::<usize>()))
    }

    /// The word through which it calls `name`.
    pub fn slot_of(&self, name: &CStr) -> Option<usize> {
        let (symbols, strings) = (self.table_at(DT_SYMTAB)? as *const Elf64_Sym, self.table_at(DT_STRTAB)?);
        // SAFETY: a relocation gives a symbol's number, and a symbol the offset of a C string.
        let name_of =
            |symbol| unsafe { CStr::from_ptr((strings + (*symbols.add(symbol)).st_name as usize) as *const c_char) };
        self.bound_slots().find(|(_, symbol)| name_of(*symbol) == name).map(|(slot, _)| slot)
    }

    /// False where the system forbids it. With no value it only finds that out.
    pub fn overwrite(&self, address: usize, value: Option<usize>) -> bool {
        let Some(protection) = self.protection_at(address) else { return false };
        let page = page_of(address) as *mut c_void;
        // SAFETY: the word is aligned and in this object. Its page loses no permission meanwhile,
        // and another thread reads either the old function or the new one.
        unsafe {
            let is_writable = libc::mprotect(page, 1, protection | libc::PROT_WRITE) == 0;
            if is_writable {
                value.inspect(|value| AtomicUsize::from_ptr(address as *mut usize).store(*value, Release));
                libc::mprotect(page, 1, protection);
            }
            is_writable
        }
    }
}

fn page_of(address: usize) -> usize {
    // SAFETY: `sysconf` has no preconditions.
    address & !(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize - 1)
}
