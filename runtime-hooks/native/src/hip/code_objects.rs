//! Reads each kernel's argument layout from its code object's metadata note.

use elf::ElfBytes;
use elf::endian::AnyEndian;
use elf::note::Note;
use foldhash::HashMap;
use rmpv::ValueRef;

const NT_AMDGPU_METADATA: u64 = 32;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passed {
    Value,
    Pointer,
    Other,
}

/// An argument that the program passes. The runtime adds hidden ones after them.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
    pub passed: Passed,
    pub name: Option<String>,
    pub type_name: Option<String>,
}

/// The MessagePack notes of an ELF code object. A linked one may have several.
pub fn metadata_notes(code_object: &[u8]) -> Vec<Vec<u8>> {
    let Ok(file) = ElfBytes::<AnyEndian>::minimal_parse(code_object) else { return Vec::new() };
    let sections = file.section_headers().into_iter().flatten();
    let notes = sections.filter_map(|section| file.section_data_as_notes(&section).ok()).flatten();
    let metadata = |note| match note {
        Note::Unknown(note) if note.n_type == NT_AMDGPU_METADATA && note.name_str().ok()? == "AMDGPU" => {
            Some(note.desc)
        }
        _ => None,
    };
    notes.filter_map(metadata).map(<[u8]>::to_vec).collect()
}

/// Each kernel's parameters, by the name of its descriptor's symbol.
pub fn layouts(notes: &[Vec<u8>]) -> HashMap<String, Vec<Parameter>> {
    let mut layouts = HashMap::default();
    for note in notes {
        let Ok(root) = rmpv::decode::read_value_ref_with_max_depth(&mut note.as_slice(), MAX_DEPTH) else { continue };
        layouts.extend(list(&root, "amdhsa.kernels").iter().filter_map(|kernel| {
            let is_explicit =
                |entry: &&ValueRef<'_>| !text(entry, ".value_kind").is_some_and(|kind| kind.starts_with("hidden_"));
            let parameters = list(kernel, ".args").iter().filter(is_explicit).map(parameter).collect::<Option<_>>()?;
            Some((text(kernel, ".symbol")?.to_owned(), parameters))
        }));
    }
    layouts
}

fn parameter(entry: &ValueRef<'_>) -> Option<Parameter> {
    let number = |key| usize::try_from(field(entry, key)?.as_u64()?).ok();
    Some(Parameter {
        offset: number(".offset")?,
        size: number(".size")?,
        passed: match text(entry, ".value_kind")? {
            "by_value" => Passed::Value,
            "global_buffer" => Passed::Pointer,
            _ => Passed::Other,
        },
        name: text(entry, ".name").map(String::from),
        type_name: text(entry, ".type_name").map(String::from),
    })
}

fn as_text<'a>(value: &'a ValueRef<'_>) -> Option<&'a str> {
    if let ValueRef::String(text) = value { text.as_str() } else { None }
}

fn field<'a, 'b>(map: &'a ValueRef<'b>, key: &str) -> Option<&'a ValueRef<'b>> {
    let ValueRef::Map(entries) = map else { return None };
    entries.iter().find(|(name, _)| as_text(name) == Some(key)).map(|(_, value)| value)
}

fn text<'a>(map: &'a ValueRef<'_>, key: &str) -> Option<&'a str> {
    field(map, key).and_then(as_text)
}

fn list<'a>(map: &'a ValueRef<'a>, key: &str) -> &'a [ValueRef<'a>] {
    field(map, key).and_then(ValueRef::as_array).map_or(&[], Vec::as_slice)
}
