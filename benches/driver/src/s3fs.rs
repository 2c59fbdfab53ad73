//! Mounts the bucket with s3fs.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use prefixfs_testkit::Bucket;
use tempfile::TempDir;

use crate::{Result, rig::Rig};

const MOUNT_TIMEOUT: Duration = Duration::from_secs(30);

/// A mount with an empty cache. It ends on drop.
pub struct Mount {
    pub point: PathBuf,
    s3fs: Child,
    dir: TempDir,
}

impl Mount {
    pub fn new(rig: &Rig) -> Result<Self> {
        let mut dir = TempDir::with_prefix("prefixfs-s3fs-")?;
        let (point, cache, log) =
            ["mount", "cache", "log"].map(|name| dir.path().join(name)).into();
        fs::create_dir(&point)?;
        let options = format!(
            "url={},endpoint={},use_path_request_style,use_cache={}",
            rig.bucket.endpoint(),
            Bucket::REGION,
            cache.display()
        );
        let mut command = Command::new("s3fs");
        rig.confine(&mut command).arg(Bucket::NAME).arg(&point).args(["-f", "-o", &options]);
        command.envs([("AWSACCESSKEYID", Bucket::KEY_ID), ("AWSSECRETACCESSKEY", Bucket::SECRET)]);
        command.stdout(Stdio::null()).stderr(fs::File::create(&log)?);
        let s3fs = command.spawn().map_err(|error| format!("cannot run s3fs: {error}"))?;
        // Removing it must never walk into a mount.
        dir.disable_cleanup(true);

        let mut mount = Self { point, s3fs, dir };
        let deadline = Instant::now() + MOUNT_TIMEOUT;
        while !mount.is_mounted() {
            if mount.s3fs.try_wait()?.is_some() || Instant::now() > deadline {
                return Err(format!("s3fs did not mount: {}", fs::read_to_string(log)?).into());
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(mount)
    }

    fn is_mounted(&self) -> bool {
        let device = |path: &std::path::Path| path.metadata().map(|metadata| metadata.dev()).ok();
        device(&self.point).is_some_and(|mounted| Some(mounted) != device(self.dir.path()))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        if self.is_mounted() {
            let _ = Command::new("fusermount").arg("-u").arg(&self.point).status();
        }
        let _ = self.s3fs.kill();
        let _ = self.s3fs.wait();
        self.dir.disable_cleanup(fs::remove_dir(&self.point).is_err());
    }
}
