//! S3 servers other than MinIO.

use std::{fs, ops::Deref, path::Path, process::Command};

use tempfile::TempDir;

use crate::{
    Bucket,
    process::{Process, find_program, free_addresses, start_with_retries},
};

/// A server with one [`Bucket`], which it dereferences to. It ends when dropped, or with this process.
#[derive(Debug)]
pub struct S3Server {
    _process: Process,
    bucket: Bucket,
    _dir: TempDir,
    /// What the server leaves outside its directory.
    sockets: Vec<String>,
}

impl S3Server {
    /// Runs `PREFIXFS_WEED`, or `weed` from the `PATH`. `None` skips the test.
    pub fn seaweedfs() -> Option<Self> {
        let program = find_program("weed", "PREFIXFS_WEED")?;
        Some(start_with_retries(|| {
            let dir = TempDir::with_prefix("prefixfs-seaweedfs-").unwrap();
            let addresses = free_addresses::<8>();
            let services = ["s3", "master", "volume", "filer"].into_iter();
            let grpc = services.clone().zip(addresses.iter().skip(1).step_by(2));
            let sockets = grpc
                .map(|(name, address)| {
                    format!("/tmp/seaweedfs-{name}-grpc-{}.sock", address.port())
                })
                .collect();
            let ports =
                services.flat_map(|name| [format!("-{name}.port"), format!("-{name}.port.grpc")]);
            let mut command = Process::command(&program, dir.path());
            command
                .args(["server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"])
                .args([
                    "-master.telemetry=false",
                    "-master.volumeSizeLimitMB=256",
                    "-volume.max=32",
                ])
                .args(["-volume.minFreeSpace=64MiB", "-s3.port.iceberg=0"])
                .args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"])
                .args(
                    ports
                        .zip(addresses)
                        .map(|(flag, address)| format!("{flag}={}", address.port())),
                )
                .env("AWS_ACCESS_KEY_ID", Bucket::KEY_ID)
                .env("AWS_SECRET_ACCESS_KEY", Bucket::SECRET);
            let bucket = Bucket::at(addresses[0]);
            let process = Process::start(&mut command, || bucket.prepare())?;
            Ok(Self { _process: process, bucket, _dir: dir, sockets })
        }))
    }

    /// Runs `PREFIXFS_GARAGE`, or `garage` from the `PATH`. `None` skips the test.
    pub fn garage() -> Option<Self> {
        let program = find_program("garage", "PREFIXFS_GARAGE")?;
        Some(start_with_retries(|| {
            let dir = TempDir::with_prefix("prefixfs-garage-").unwrap();
            let [api, rpc] = free_addresses();
            let (secret, region) = (Bucket::SECRET, Bucket::REGION);
            let config = format!(
                "metadata_dir = 'meta'\ndata_dir = 'data'\ndb_engine = 'lmdb'\nreplication_factor = 1\n\
                 rpc_bind_addr = '{rpc}'\nrpc_public_addr = '{rpc}'\nrpc_secret = '{secret}'\n\
                 [s3_api]\napi_bind_addr = '{api}'\ns3_region = '{region}'\n"
            );
            fs::write(dir.path().join("garage.toml"), config).unwrap();
            let mut command = Process::command(&program, dir.path());
            command.args(["-c", "garage.toml", "server"]);
            let bucket = Bucket::at(api);
            let process = Process::start(&mut command, || {
                set_up_garage(&program, dir.path());
                bucket.prepare()
            })?;
            Ok(Self { _process: process, bucket, _dir: dir, sockets: Vec::new() })
        }))
    }
}

/// Steps that are done already, or come too early, fail harmlessly.
fn set_up_garage(program: &Path, dir: &Path) {
    let garage = |arguments: &[&str]| {
        let mut command = Command::new(program);
        command.current_dir(dir).env_clear().args(["-c", "garage.toml"]).args(arguments);
        String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned()
    };
    if let Some((node, _)) = garage(&["node", "id", "--quiet"]).split_once('@') {
        garage(&["layout", "assign", "--zone", "here", "--capacity", "1G", node]);
        garage(&["layout", "apply", "--version", "1"]);
        garage(&["key", "import", "--yes", Bucket::KEY_ID, Bucket::SECRET]);
        garage(&["key", "allow", "--create-bucket", Bucket::KEY_ID]);
    }
}

impl Drop for S3Server {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| drop(fs::remove_file(socket)));
    }
}

impl Deref for S3Server {
    type Target = Bucket;

    fn deref(&self) -> &Bucket {
        &self.bucket
    }
}
