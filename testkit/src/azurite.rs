//! Microsoft's emulator of Azure Blob Storage.

use std::net::SocketAddr;

use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use tempfile::TempDir;

use crate::{
    Bucket,
    process::{Process, find_program, free_addresses, start_with_retries},
    wire,
};

const ACCOUNT: &str = "prefixfs";
const KEY: &str = "cHJlZml4ZnMgdGVzdCBrZXk=";

/// An Azurite server with a container called [`Bucket::NAME`]. It ends when dropped, or with this process.
#[derive(Debug)]
pub struct Azurite {
    _process: Process,
    address: SocketAddr,
    _dir: TempDir,
}

impl Azurite {
    /// Runs `PREFIXFS_AZURITE`, or `azurite-blob` from the `PATH`. `None` skips the test.
    pub fn start() -> Option<Self> {
        let program = find_program("azurite-blob", "PREFIXFS_AZURITE")?;
        Some(start_with_retries(|| {
            let ([address], dir) =
                (free_addresses(), TempDir::with_prefix("prefixfs-azurite-").unwrap());
            let mut command = Process::command(&program, dir.path());
            command
                .args(["--blobHost", "127.0.0.1", "--blobPort", &address.port().to_string()])
                .args([
                    "--disableTelemetry",
                    "--inMemoryPersistence",
                    "--silent",
                    "--skipApiVersionCheck",
                ])
                .env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}"));
            let process = Process::start(&mut command, || create_container(address))?;
            Ok(Self { _process: process, address, _dir: dir })
        }))
    }

    /// The variables that lead a client here, and nowhere else.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        let endpoint = format!("http://{}/{ACCOUNT}", self.address);
        let fields = format!("AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={endpoint}");
        vec![("AZURE_STORAGE_CONNECTION_STRING", fields)]
    }
}

fn create_container(address: SocketAddr) -> bool {
    let credential = AzureCredential::AccessKey(AzureAccessKey::try_new(KEY).unwrap());
    let signer = AzureAuthorizer::new(&credential, ACCOUNT);
    let target = format!("/{ACCOUNT}/{}?restype=container", Bucket::NAME);
    let reply =
        wire::exchange(address, "PUT", &target, b"", |request| signer.try_authorize(request));
    reply.is_ok_and(|reply| matches!(reply.status, 201 | 409))
}
