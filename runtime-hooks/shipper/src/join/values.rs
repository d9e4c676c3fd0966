//! A scalar argument's value as text.

use std::fmt::Write;

use launchtrace_recorder::ScalarType;

/// Writes it by its type where that is known and fits, with a vector as `(1, 2)`. Else writes hex:
/// the bytes as one little-endian number.
pub fn write_value(out: &mut String, bytes: &[u8], scalar: Option<(ScalarType, u8)>) {
    let fits = |(element, lanes): &(ScalarType, u8)| {
        // A vector of three is padded to four.
        *lanes > 0
            && [*lanes, lanes.saturating_add(u8::from(*lanes == 3))]
                .map(|n| usize::from(n) * width(*element))
                .contains(&bytes.len())
    };
    match scalar.filter(fits) {
        _ if bytes.is_empty() => {}
        Some((element, 1)) => write_element(out, element, bytes),
        Some((element, lanes)) => {
            for (lane, bytes) in bytes.chunks_exact(width(element)).take(lanes.into()).enumerate() {
                out.push_str(if lane == 0 { "(" } else { ", " });
                write_element(out, element, bytes);
            }
            out.push(')');
        }
        None => {
            out.push_str("0x");
            bytes.iter().rev().for_each(|byte| _ = write!(out, "{byte:02x}"));
        }
    }
}

fn width(element: ScalarType) -> usize {
    use ScalarType::*;
    match element {
        I8 | U8 => 1,
        I16 | U16 | F16 => 2,
        I32 | U32 | F32 => 4,
        I64 | U64 | F64 => 8,
    }
}

fn write_element(out: &mut String, element: ScalarType, bytes: &[u8]) {
    use ScalarType::*;
    let bits = bytes.iter().rev().fold(0u64, |bits, byte| bits << 8 | u64::from(*byte));
    let unused = 64 - 8 * bytes.len() as u32;
    // `Debug` turns to an exponent for very large and small numbers, where `Display` does not.
    let _ = match element {
        U8 | U16 | U32 | U64 => write!(out, "{bits}"),
        I8 | I16 | I32 | I64 => write!(out, "{}", (bits << unused) as i64 >> unused),
        F16 => write!(out, "{:?}", half::f16::from_bits(bits as u16).to_f32()),
        F32 => write!(out, "{:?}", f32::from_bits(bits as u32)),
        F64 => write!(out, "{:?}", f64::from_bits(bits)),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(bytes: &[u8], scalar: Option<(ScalarType, u8)>) -> String {
        let mut out = String::new();
        write_value(&mut out, bytes, scalar);
        out
    }

    #[test]
    fn values_show_by_type_or_else_in_hex() {
        assert_eq!(shown(&2.5f32.to_le_bytes(), Some((ScalarType::F32, 1))), "2.5");
        assert_eq!(shown(&1e300f64.to_le_bytes(), Some((ScalarType::F64, 1))), "1e300");
        assert_eq!(shown(&[0, 0x3c], Some((ScalarType::F16, 1))), "1.0");
        assert_eq!(shown(&(-7i16).to_le_bytes(), Some((ScalarType::I16, 1))), "-7");
        assert_eq!(shown(&u64::MAX.to_le_bytes(), Some((ScalarType::U64, 1))), "18446744073709551615");
        assert_eq!(shown(&[1, 2, 255, 9], Some((ScalarType::I8, 3))), "(1, 2, -1)");
        assert_eq!(shown(&256u32.to_le_bytes(), None), "0x00000100");
        assert_eq!(shown(&[1, 2, 3], Some((ScalarType::U32, 1))), "0x030201");
        assert_eq!(shown(&[], None), "");
    }
}
