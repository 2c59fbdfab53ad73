//! `timeout` ends what has stalled, and nothing else.

use prefixfs::{ErrorKind, FileSystemExt, Layout, Result, testing::open_with_env};
use prefixfs_testkit::{Action, Link, Minio};
use rstest::rstest;

use super::{
    assert_refused, path,
    rig::{PATIENCE, Rig, SHORT_TIMEOUT, random_bytes},
};

async fn assert_gives_up<T>(call: impl Future<Output = Result<T>>) {
    let outcome = tokio::time::timeout(PATIENCE, call).await.expect("it waited for ever");
    let error = outcome.err().expect("it succeeded");
    assert!(error.is_retryable(), "{error:?}");
}

#[rstest]
#[tokio::test]
async fn a_stalled_server_gives_an_error(#[values(Layout::Plain, Layout::Volume)] layout: Layout) {
    let Some(rig) = Rig::new(layout) else { return };
    let data = random_bytes(1 << 20);
    let fs = rig.open(SHORT_TIMEOUT).await;
    fs.write(&path("old"), data.clone()).await.unwrap();
    let cold = rig.open(&format!("{SHORT_TIMEOUT}&read_only")).await;
    let writer = fs.create(&path("new")).await.unwrap();
    writer.append(data.clone()).await.unwrap();

    let (old, another) = (path("old"), format!("{SHORT_TIMEOUT}&take_over=never"));
    let halted = rig.proxy.inject(Action::StallReply, |request| request.header("range").is_some());
    rig.proxy.inject(Action::Stall, |request| request.method() != "HEAD");
    tokio::join!(
        assert_gives_up(rig.try_open(&another)),
        assert_gives_up(cold.read(&old)),
        assert_gives_up(writer.sync()),
    );
    assert!(halted.fired() > 0);

    rig.proxy.heal();
    writer.close().await.unwrap();
    assert_eq!(rig.reopen().await.read(&path("new")).await.unwrap(), data);
}

#[tokio::test]
async fn the_error_of_an_outage_tells_its_cause() {
    let Some(rig) = Rig::new(Layout::Plain) else { return };
    let refused = rig.proxy.inject(Action::s3_error(503, "SlowDown"), |_| true);
    assert_refused(rig.try_open(SHORT_TIMEOUT).await, ErrorKind::Unavailable, "HTTP 503 SlowDown");
    assert!(refused.fired() > 2, "it retried");
}

#[tokio::test]
async fn a_slow_transfer_goes_on_past_the_time_out() {
    let Some(rig) = Rig::new(Layout::Plain) else { return };
    // One request each way, of four seconds. The sockets' buffers hold less than the time-out's worth.
    let (data, bytes_per_second) = (random_bytes(8 << 20), Some(2 << 20));
    rig.proxy.set_link(Link { bytes_per_second, ..Link::default() });
    let fs = rig.open("timeout=3s").await;
    fs.write(&path("f"), data.clone()).await.unwrap();
    assert_eq!(rig.open("timeout=3s").await.read(&path("f")).await.unwrap(), data);
    assert_eq!(rig.proxy.traffic().writes, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_of_the_server_is_waited_out() {
    let Some(mut minio) = Minio::start() else { return };
    let url = format!("{}?layout=volume&timeout=2min", minio.fresh_url());
    let fs = open_with_env(&url, minio.env()).await.unwrap();
    fs.write(&path("before"), "bytes".into()).await.unwrap();
    minio.stop();
    let writing = tokio::spawn(async move { fs.write(&path("during"), "bytes".into()).await });
    minio.restart();
    writing.await.unwrap().unwrap();
    let fs = open_with_env(&format!("{url}&read_only"), minio.env()).await.unwrap();
    assert_eq!(super::names(&fs, "").await, ["before", "during"]);
}
