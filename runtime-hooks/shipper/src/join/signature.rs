//! The parameters' types in a demangled C++ name, for APIs that tell only their sizes.

use launchtrace_recorder::ScalarType;

/// The types in the parentheses that end `name`.
pub fn parameter_types(name: &str) -> Option<Vec<&str>> {
    let mut rest = name.strip_suffix(')')?;
    let (mut types, mut depth) = (Vec::new(), 0u32);
    for (index, character) in rest.char_indices().rev() {
        match character {
            ')' | '>' | ']' | '}' => depth += 1,
            ',' | '(' if depth == 0 => {
                types.extend(Some(rest[index + 1..].trim()).filter(|spelling| !spelling.is_empty()));
                rest = &rest[..index];
                if character == '(' {
                    types.reverse();
                    return Some(types);
                }
            }
            '(' | '<' | '[' | '{' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

/// Plain `char` is left out, since its sign depends on the host.
pub fn scalar(spelling: &str) -> Option<ScalarType> {
    use ScalarType::*;
    Some(match spelling {
        "signed char" => I8,
        "unsigned char" | "bool" => U8,
        "short" => I16,
        "unsigned short" => U16,
        "int" => I32,
        "unsigned int" => U32,
        "long" | "long long" => I64,
        "unsigned long" | "unsigned long long" => U64,
        "__half" => F16,
        "float" => F32,
        "double" => F64,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_commas_separate_parameters() {
        let name = "void k<4, f(int)::{lambda(a, b)#1}>(int, Pair<int, 2>, void (*)(a, b), float const*)";
        assert_eq!(parameter_types(name).unwrap(), ["int", "Pair<int, 2>", "void (*)(a, b)", "float const*"]);
        assert_eq!(parameter_types("nothing()"), Some(vec![]));
        assert_eq!([parameter_types("saxpy"), parameter_types("k(a<b)")], [None, None]);
    }
}
