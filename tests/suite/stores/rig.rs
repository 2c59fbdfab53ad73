//! A fresh prefix on MinIO, behind a proxy of its own.

use std::time::Duration;

use prefixfs::{Bytes, Layout, Result, Stack, testing::open_with_env};
use prefixfs_testkit::{Bucket, Link, Minio, Proxy, Request};
use rand::Rng;

/// For the tests that wait for a time-out. Their other calls must pass it on a loaded machine.
pub const SHORT_TIMEOUT: &str = "timeout=2s";
/// How long to wait for what should take a few seconds. Less than the default time-out.
pub const PATIENCE: Duration = Duration::from_secs(25);

pub struct Rig {
    pub bucket: Bucket,
    pub proxy: Proxy,
    pub prefix: String,
    layout: Layout,
}

impl Rig {
    /// `None` skips the test.
    pub fn new(layout: Layout) -> Option<Self> {
        let bucket = Minio::shared()?;
        let proxy = Proxy::start(bucket.address(), Link::default());
        Some(Self { prefix: bucket.fresh_prefix(), bucket, proxy, layout })
    }

    pub fn url(&self) -> String {
        format!("s3://{}/{}", Bucket::NAME, self.prefix)
    }

    pub fn env(&self) -> Vec<(&'static str, String)> {
        self.bucket.via(&self.proxy).env()
    }

    pub async fn try_open(&self, options: &str) -> Result<Stack> {
        open_with_env(&format!("{}?layout={}&{options}", self.url(), self.layout), self.env()).await
    }

    pub async fn open(&self, options: &str) -> Stack {
        self.try_open(options).await.unwrap()
    }

    /// As another process would: past the proxy, with no local state.
    pub async fn reopen(&self) -> Stack {
        open_with_env(&self.url(), self.bucket.env()).await.unwrap()
    }
}

pub fn random_bytes(len: usize) -> Bytes {
    let mut block = vec![0; 65_521];
    rand::rng().fill_bytes(&mut block);
    Bytes::from(block.repeat(len / block.len() + 1)).slice(..len)
}

pub fn is_listing(request: &Request) -> bool {
    request.has_query("list-type")
}

pub fn is_copy(request: &Request) -> bool {
    request.header("x-amz-copy-source").is_some()
}

pub async fn eventually(mut holds: impl FnMut() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.expect("the condition never held");
}
