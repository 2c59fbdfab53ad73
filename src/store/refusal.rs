//! What a store's HTTP error means, and what to do about it.
//!
//! Error documents echo key ids, signatures and session tokens, so only chosen fields ever reach a message.

use crate::{Error, ErrorKind};

const MAX_QUOTED_CHARS: usize = 300;
/// The length of an AWS key id. Secrets and tokens are longer.
const MIN_SECRET_CHARS: usize = 20;

/// A reply that reports a failure.
#[derive(Debug, Default)]
pub(crate) struct Refusal<'a> {
    pub status: u16,
    pub code: Option<&'a str>,
    pub message: Option<&'a str>,
    /// Where the store says that the bucket is.
    pub region: Option<&'a str>,
}

impl<'a> Refusal<'a> {
    /// Reads the XML error document that S3, GCS and Azure share.
    pub fn parse(status: u16, body: &'a str) -> Self {
        let [code, message, region] = ["Code", "Message", "Region"].map(|name| element(body, name));
        Self { status, code, message, region }
    }

    /// Whether the code says that a 404 is about something other than the key.
    pub fn is_about_more_than_the_key(&self) -> bool {
        matches!(self.code, Some("NoSuchBucket" | "ContainerNotFound" | "NoSuchUpload"))
    }

    /// Never `NotFound`: whoever knows that the request named one key says that.
    pub fn to_error(&self) -> Error {
        let (kind, meaning) = self.meaning();
        let code = self.code.map(|code| format!(" {}", one_line(code))).unwrap_or_default();
        Error::new(kind, format!("{meaning} (HTTP {}{code})", self.status))
    }

    fn meaning(&self) -> (ErrorKind, String) {
        use ErrorKind::{InvalidInput, PermissionDenied, Unavailable};
        let (kind, meaning) = match (self.status, self.code.unwrap_or_default()) {
            (_, "NoSuchBucket" | "ContainerNotFound" | "InvalidBucketName") => {
                (InvalidInput, "the bucket does not exist: create it, or correct its name")
            }
            (301 | 307, _) | (_, "InvalidRegion" | "IllegalLocationConstraintException") => {
                return (InvalidInput, self.wrong_region());
            }
            (_, "AuthorizationHeaderMalformed") if self.speaks_of_a_region() => {
                return (InvalidInput, self.wrong_region());
            }
            (_, "InvalidAccessKeyId" | "AuthorizationHeaderMalformed") => {
                (PermissionDenied, "the credentials are wrong: check the access key id")
            }
            (_, "SignatureDoesNotMatch" | "AuthenticationFailed") => {
                (PermissionDenied, "the credentials are wrong: check the secret key")
            }
            (401, _) | (_, "ExpiredToken" | "InvalidToken" | "InvalidTokenId") => {
                (PermissionDenied, "the credentials are wrong or have expired: renew them")
            }
            (_, "RequestTimeTooSkewed") => {
                (PermissionDenied, "this machine's clock is too far from the store's: set it")
            }
            (_, "NoSuchUpload") => (Unavailable, "the store no longer has the multipart upload"),
            (404, _) => (InvalidInput, "no bucket is there: check its name and the endpoint"),
            (416, _) => (ErrorKind::Stale, "the object is shorter than expected"),
            _ => return self.quote(),
        };
        (kind, meaning.to_owned())
    }

    /// For the failures that the store explains best itself.
    fn quote(&self) -> (ErrorKind, String) {
        let (kind, meaning) = match (self.status, self.code.unwrap_or_default()) {
            (403, _) | (_, "AccessDenied") => {
                (ErrorKind::PermissionDenied, "access is denied: check the credentials and what they allow")
            }
            (_, "KeyTooLongError" | "EntityTooLarge") | (413 | 414, _) => {
                (ErrorKind::LimitExceeded, "the request passes a limit of the store")
            }
            (_, "XMinioInvalidObjectName" | "InvalidObjectName" | "InvalidResourceName") => {
                (ErrorKind::InvalidInput, "the store cannot hold this name")
            }
            (405 | 501, _) => (ErrorKind::Unsupported, "the store does not support the request"),
            (_, "RequestTimeout" | "IncompleteBody" | "BadDigest" | "XAmzContentSHA256Mismatch")
            // A 200 that ends in an error document is a failure that came after the status was sent.
            | (200 | 408 | 409 | 429 | 500.., _) => {
                (ErrorKind::Unavailable, "the store is failing or overloaded: try again later")
            }
            _ => (ErrorKind::Other, "the store refused the request"),
        };
        match self.message {
            Some(message) => (kind, format!("{meaning}; it says \"{}\"", scrub(message))),
            None => (kind, meaning.to_owned()),
        }
    }

    fn speaks_of_a_region(&self) -> bool {
        let about = |message: &str| message.contains("region") || message.contains("scope");
        self.message.is_some_and(about)
    }

    fn wrong_region(&self) -> String {
        match self.region {
            Some(region) => format!("the region is wrong: set region={}", one_line(region)),
            None => "the region is wrong: set `region` to the bucket's".to_owned(),
        }
    }
}

/// The text of the first element of that name, unless it is empty.
pub(crate) fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = xml.split_once(&format!("<{name}>"))?;
    rest.split_once('<').map(|(text, _)| text.trim()).filter(|text| !text.is_empty())
}

/// Makes foreign text short, and safe to print.
pub(crate) fn one_line(text: &str) -> String {
    let visible = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    visible.take(MAX_QUOTED_CHARS).collect()
}

/// Like [`one_line`], and without any word that could be a key or a token.
pub(crate) fn scrub(text: &str) -> String {
    let in_secret = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/' | '=' | '%');
    let pieces = text.split_inclusive(|c| !in_secret(c)).flat_map(|piece| {
        let word = piece.trim_end_matches(|c| !in_secret(c));
        let is_prose = word.chars().all(|c| c.is_ascii_lowercase() || c == '/');
        let shown = if word.len() < MIN_SECRET_CHARS || is_prose { word } else { "***" };
        [shown, &piece[word.len()..]]
    });
    one_line(&pieces.collect::<String>())
}
