//! A multipart upload whose every step can fail.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use futures::{FutureExt, future};
use object_store::{MultipartUpload, PutPayload, PutResult, Result, UploadPart, path::Path};
use tokio::sync::Mutex;

use super::{
    Verb,
    network::{Network, Request, refusal},
};

#[derive(Debug)]
pub(super) struct FaultyUpload {
    inner: Arc<Mutex<Box<dyn MultipartUpload>>>,
    network: Network,
    key: Path,
    part_bytes: Vec<usize>,
    parts_landed: Arc<AtomicUsize>,
}

impl FaultyUpload {
    pub fn new(inner: Box<dyn MultipartUpload>, network: Network, key: Path) -> Self {
        let inner = Arc::new(Mutex::new(inner));
        Self { inner, network, key, part_bytes: Vec::new(), parts_landed: Arc::default() }
    }

    fn has_uneven_parts(&self) -> bool {
        match self.part_bytes.as_slice() {
            [first, middle @ .., last] => last > first || middle.iter().any(|size| size != first),
            _ => false,
        }
    }

    fn start_part(&mut self, data: PutPayload) -> Result<UploadPart> {
        self.part_bytes.push(data.content_length());
        let mut fate = self.network.start(&Request::new(Verb::PutPart, &self.key))?;
        self.network.count(|counts| counts.bytes_written += data.content_length() as u64);
        // The inner store numbers parts by the order of these calls, so this one cannot wait.
        let part = self.inner.try_lock().map_err(|_| refusal(400, &self.key))?.put_part(data);
        let landed = self.parts_landed.clone();
        let request = async move {
            part.await?;
            landed.fetch_add(1, Ordering::SeqCst);
            Ok(())
        };
        Ok(async move { fate.carry(request).await }.boxed())
    }
}

#[async_trait]
impl MultipartUpload for FaultyUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.start_part(data).unwrap_or_else(|error| future::err(error).boxed())
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let mut request = Request::new(Verb::CompleteUpload, &self.key);
        request.uneven_parts = self.has_uneven_parts();
        let mut fate = self.network.start(&request)?;
        if self.parts_landed.load(Ordering::SeqCst) < self.part_bytes.len() {
            return Err(refusal(400, &self.key));
        }
        let inner = self.inner.clone();
        fate.carry(async move { inner.lock().await.complete().await }).await
    }

    async fn abort(&mut self) -> Result<()> {
        let mut fate = self.network.start(&Request::new(Verb::AbortUpload, &self.key))?;
        let inner = self.inner.clone();
        fate.carry(async move { inner.lock().await.abort().await }).await
    }
}
