//! One attempt at an OTLP export, and what the specification says its result means.

use std::io::Write;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use prost::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Extensions};
use tonic_types::StatusExt;

use super::config::{Forwarding, Protocol};

const USER_AGENT: &str = concat!("launchtrace/", env!("CARGO_PKG_VERSION"));
const MAX_RESPONSE_BYTES: usize = 4 << 20;

pub enum Attempt {
    /// It may name spans that were rejected, which must not be sent again.
    Accepted(ExportTraceServiceResponse),
    Retry {
        cause: String,
        after: Option<Duration>,
    },
    /// The request may have been too large; halves of it may pass.
    TooLarge {
        cause: String,
        is_retryable: bool,
    },
    Refused(String),
}

enum Connection {
    Grpc(TraceServiceClient<Channel>),
    Http(Box<Client<HttpsConnector<HttpConnector>, Full<Bytes>>>),
}

pub struct Transport {
    settings: Forwarding,
    connection: Connection,
}

impl Transport {
    pub fn new(settings: Forwarding) -> Result<Self> {
        let connection = match settings.protocol {
            Protocol::Grpc => grpc_client(&settings).map(Connection::Grpc),
            Protocol::HttpProtobuf => http_client(&settings).map(|client| Connection::Http(Box::new(client))),
        };
        Ok(Self { connection: connection.context("cannot set up the OTLP exporter")?, settings })
    }

    pub async fn attempt(&self, request: &ExportTraceServiceRequest) -> Attempt {
        let attempt = async {
            match &self.connection {
                Connection::Grpc(client) => Ok(self.over_grpc(client.clone(), request).await),
                Connection::Http(client) => self.over_http(client, request).await,
            }
        };
        let timed = tokio::time::timeout(self.settings.timeout, attempt).await.context("it did not answer in time");
        timed.flatten().unwrap_or_else(|error| Attempt::Retry { cause: format!("{error:#}"), after: None })
    }

    async fn over_grpc(&self, mut client: TraceServiceClient<Channel>, request: &ExportTraceServiceRequest) -> Attempt {
        let metadata = MetadataMap::from_headers(self.settings.headers.clone());
        let status = match client.export(tonic::Request::from_parts(metadata, Extensions::new(), request.clone())).await
        {
            Ok(response) => return Attempt::Accepted(response.into_inner()),
            Err(status) => status,
        };
        let (cause, retry) = (format!("{:?}: {}", status.code(), status.message()), status.get_details_retry_info());
        // A status with a source was made here, for a lost connection, and is not the server's word.
        let is_lost = std::error::Error::source(&status).is_some();
        let is_retryable = matches!(
            status.code(),
            Code::Cancelled
                | Code::DeadlineExceeded
                | Code::Aborted
                | Code::OutOfRange
                | Code::Unavailable
                | Code::DataLoss
        );
        match status.code() {
            Code::OutOfRange | Code::ResourceExhausted if retry.is_none() && !is_lost => {
                Attempt::TooLarge { cause, is_retryable }
            }
            code if is_retryable || is_lost || code == Code::ResourceExhausted => {
                Attempt::Retry { cause, after: retry.and_then(|retry| retry.retry_delay) }
            }
            _ => Attempt::Refused(cause),
        }
    }

    async fn over_http(
        &self,
        client: &Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
        request: &ExportTraceServiceRequest,
    ) -> Result<Attempt> {
        let (mut body, mut headers) = (request.encode_to_vec(), self.settings.headers.clone());
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        if self.settings.gzip {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&body)?;
            body = encoder.finish()?;
            headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let mut post = http::Request::post(&self.settings.url).body(Full::from(body))?;
        *post.headers_mut() = headers;
        let (head, body) = client.request(post).await?.into_parts();
        let body =
            Limited::new(body, MAX_RESPONSE_BYTES).collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        let explanation = tonic_types::Status::decode(body.clone()).map(|status| status.message).unwrap_or_default();
        let cause = format!("HTTP {} {explanation}", head.status).trim_end().to_owned();
        Ok(match head.status.as_u16() {
            200..300 => Attempt::Accepted(Message::decode(body).unwrap_or_default()),
            413 => Attempt::TooLarge { cause, is_retryable: false },
            429 | 502 | 503 | 504 => {
                Attempt::Retry { cause, after: head.headers.get(header::RETRY_AFTER).and_then(retry_after) }
            }
            _ => Attempt::Refused(cause),
        })
    }
}

/// It is a number of seconds, or a date.
fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

fn is_secure(settings: &Forwarding) -> bool {
    settings.url.scheme_str() == Some("https")
}

fn grpc_client(settings: &Forwarding) -> Result<TraceServiceClient<Channel>> {
    let mut endpoint = Endpoint::from(settings.url.clone()).user_agent(USER_AGENT)?;
    if is_secure(settings) {
        let tls = match &settings.trusted {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let identity = settings.identity.iter().map(|(chain, key)| Identity::from_pem(chain, key));
        endpoint = endpoint.tls_config(identity.fold(tls, ClientTlsConfig::identity))?;
    }
    let client = TraceServiceClient::new(endpoint.connect_lazy());
    Ok(if settings.gzip { client.send_compressed(CompressionEncoding::Gzip) } else { client })
}

fn http_client(settings: &Forwarding) -> Result<Client<HttpsConnector<HttpConnector>, Full<Bytes>>> {
    let certificates = |pem: &[u8]| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but the other provider takes minutes to build"
    )]
    let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = match &settings.trusted {
        None if is_secure(settings) => tls.with_native_roots()?,
        trusted => {
            let mut roots = rustls::RootCertStore::empty();
            roots.add_parsable_certificates(certificates(trusted.as_deref().unwrap_or_default())?);
            tls.with_root_certificates(roots)
        }
    };
    let tls = match &settings.identity {
        Some((chain, key)) => tls.with_client_auth_cert(certificates(chain)?, PrivateKeyDer::from_pem_slice(key)?)?,
        None => tls.with_no_client_auth(),
    };
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
    Ok(Client::builder(TokioExecutor::new()).build(connector))
}
