//! Puts every call to a store under the `timeout` option.

use std::{fmt, future, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryStreamExt, stream, stream::BoxStream};
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
    path::Path,
};

use super::progress::{Progress, watch};

pub(super) struct TimeoutStore<S> {
    inner: S,
    timeout: Duration,
}

impl<S> TimeoutStore<S> {
    pub fn new(inner: S, timeout: Duration) -> Self {
        Self { inner, timeout }
    }

    /// Times each item from when it is asked for. The stream ends after a time-out, but not after an item's own error.
    fn watch_items<T: Send + 'static>(
        &self,
        items: BoxStream<'static, Result<T>>,
    ) -> BoxStream<'static, Result<T>> {
        let timeout = self.timeout;
        let watched = stream::unfold(Some(items), move |items| async move {
            let mut items = items?;
            match watch(timeout, items.next().map(Ok)).await {
                Ok(item) => Some((item?, Some(items))),
                Err(timed_out) => Some((Err(timed_out), None)),
            }
        });
        watched.fuse().boxed()
    }
}

// `get_ranges` and `rename_opts` keep their defaults, which call the methods here.
#[async_trait]
impl<S: ObjectStore> ObjectStore for TimeoutStore<S> {
    async fn put_opts(
        &self,
        key: &Path,
        data: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        watch(self.timeout, self.inner.put_opts(key, data, options)).await
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let inner = watch(self.timeout, self.inner.put_multipart_opts(key, options)).await?;
        Ok(Box::new(TimeoutUpload { inner, timeout: self.timeout }))
    }

    async fn get_opts(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        let mut reply = watch(self.timeout, self.inner.get_opts(key, options)).await?;
        if let GetResultPayload::Stream(body) = reply.payload {
            reply.payload = GetResultPayload::Stream(self.watch_items(body));
        }
        Ok(reply)
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let keys = keys.inspect(|_| Progress::current().advance());
        self.watch_items(self.inner.delete_stream(keys.boxed()))
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.watch_items(self.inner.list(prefix))
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let objects = self.watch_items(self.inner.list_with_offset(prefix, offset));
        // Azurite, for one, ignores the offset.
        let offset = offset.clone();
        objects.try_filter(move |object| future::ready(object.location > offset)).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        watch(self.timeout, self.inner.list_with_delimiter(prefix)).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        watch(self.timeout, self.inner.copy_opts(from, to, options)).await
    }
}

impl<S: fmt::Display> fmt::Display for TimeoutStore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// The clients' own `Debug` prints key ids, and on some clouds the keys.
impl<S: fmt::Display> fmt::Debug for TimeoutStore<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

struct TimeoutUpload {
    inner: Box<dyn MultipartUpload>,
    timeout: Duration,
}

#[async_trait]
impl MultipartUpload for TimeoutUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        watch(self.timeout, self.inner.put_part(data)).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        watch(self.timeout, self.inner.complete()).await
    }

    async fn abort(&mut self) -> Result<()> {
        watch(self.timeout, self.inner.abort()).await
    }
}

impl fmt::Debug for TimeoutUpload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MultipartUpload").finish_non_exhaustive()
    }
}
