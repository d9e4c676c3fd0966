use crate::TraceContext;

impl TraceContext {
    /// Reads a W3C `traceparent`. A version after 00 may have more fields.
    pub fn parse(traceparent: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let is_hex = |field: &str| field.bytes().all(|digit| digit.is_ascii_hexdigit());
        let mut field =
            |digits| u128::from_str_radix(fields.next().filter(|f| f.len() == digits && is_hex(f))?, 16).ok();
        let (version, trace_id, span_id, flags) = (field(2)?, field(32)?, field(16)? as u64, field(2)? as u32);
        let is_valid = version != 0xff && (version != 0 || fields.next().is_none()) && trace_id != 0 && span_id != 0;
        is_valid.then(|| Self { trace_id: trace_id.to_be_bytes(), span_id: span_id.to_be_bytes(), flags })
    }
}

/// As a `traceparent`.
impl std::fmt::Display for TraceContext {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (trace_id, span_id) = (u128::from_be_bytes(self.trace_id), u64::from_be_bytes(self.span_id));
        write!(out, "00-{trace_id:032x}-{span_id:016x}-{:02x}", self.flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_follows_the_w3c_rules() {
        let ids = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331";
        let parsed = |text: String| TraceContext::parse(&text).map(|context| context.to_string());
        assert_eq!(parsed(format!(" 00-{ids}-01\n")), Some(format!("00-{ids}-01")));
        assert_eq!(parsed(format!("01-{ids}-00-more")), Some(format!("00-{ids}-00")));
        let zero_trace = format!("00-{:032}-b7ad6b7169203331-01", 0);
        for refused in [
            format!("00-{ids}-01-more"),
            format!("ff-{ids}-01"),
            format!("00-{ids}-+1"),
            format!("00-{ids}"),
            zero_trace,
        ] {
            assert_eq!(parsed(refused), None);
        }
    }
}
