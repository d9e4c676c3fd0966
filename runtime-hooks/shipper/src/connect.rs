use std::time::Duration;

use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::Error;

pub(crate) fn endpoint(address: &str) -> Result<Endpoint, Error> {
    let refuse = |cause: String| Error::Endpoint { endpoint: address.to_owned(), cause };
    let address = address.trim();
    let url = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
    let endpoint = Endpoint::from_shared(url).map_err(|error| refuse(error.to_string()))?;
    let endpoint = endpoint.connect_timeout(Duration::from_secs(5)).timeout(Duration::from_secs(30));
    match endpoint.uri().scheme_str() {
        Some("http") => Ok(endpoint),
        Some("https") => {
            endpoint.tls_config(ClientTlsConfig::new().with_native_roots()).map_err(|error| refuse(error.to_string()))
        }
        _ => Err(refuse("its scheme is not http or https".into())),
    }
}

/// A channel to the collector at a URL or at `host:port`. It connects when first used, and again
/// after a failure. Call it inside a tokio runtime.
pub fn connect(address: &str) -> Result<Channel, Error> {
    Ok(endpoint(address)?.connect_lazy())
}

/// As [`connect`], but fails at once if no collector answers.
pub async fn connect_now(address: &str) -> Result<Channel, Error> {
    endpoint(address)?.connect().await.map_err(|cause| Error::Unreachable { endpoint: address.to_owned(), cause })
}
