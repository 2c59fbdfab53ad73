//! Which processes run, in what order, on each system.

use std::{env, fs, process::Command};

use prefixfs_testkit::{Bucket, Link};
use tempfile::TempDir;

use crate::{
    Options, Result, report,
    results::{Results, Sample, Step, System},
    rig::{CLOUD, DIRECT, Rig, SLOW},
    s3fs::Mount,
};

const KEYS: u64 = 4 * 65_536;
/// For systems whose every sync uploads the whole WAL.
const FEW_PUTS: u64 = 500;

pub fn run(options: &Options, rig: &Rig, results: &mut Results) -> Result<()> {
    let mut suite = Suite { options, rig, results };
    for _ in 0..options.runs {
        for system in [System::Volume, System::Plain, System::Local] {
            suite.databases(system)?;
        }
    }
    for system in [System::Volume, System::Plain, System::Local] {
        suite.synced_puts(system)?;
    }
    suite.restore_10x()?;
    let systems = [System::Volume, System::Plain, System::ObjectStore];
    let places: Vec<_> =
        systems.map(|system| suite.place(system)).into_iter().collect::<Result<_>>()?;
    // Each run replaces the file of the one before, which saves the disk.
    for place in (0..options.runs).flat_map(|_| &places) {
        suite.large_file(place)?;
    }
    suite.crowd(System::Volume)?;
    suite.crowd(System::Plain)?;
    suite.namespace(Step::Namespace100k, 100_000)?;
    suite.namespace(Step::Namespace1m, 1_000_000)?;
    suite.s3fs()
}

impl Step {
    const S3FS: [Self; 6] =
        [Self::Fill, Self::Restore, Self::Scan, Self::Gets, Self::WarmGet, Self::SyncedPut];
}

struct Suite<'a> {
    options: &'a Options,
    rig: &'a Rig,
    results: &'a mut Results,
}

/// Where one system keeps the files of a sequence of steps.
struct Place {
    system: System,
    prefix: String,
    local: TempDir,
}

impl Place {
    /// `options` ends in `cache_dir=` to get an empty directory, which lasts as long as the result.
    fn url(&self, options: &str) -> Result<(String, TempDir)> {
        let cache = TempDir::new_in(&self.local)?;
        let dir = if options.ends_with("cache_dir=") { cache.path().to_str() } else { Some("") };
        let dir = dir.ok_or("the temporary directory's name is not UTF-8")?;
        let layout = self.system.title();
        Ok((format!("s3://{}/{}?layout={layout}{options}{dir}", Bucket::NAME, self.prefix), cache))
    }
}

impl Suite<'_> {
    fn place(&self, system: System) -> Result<Place> {
        let local = TempDir::with_prefix("prefixfs-bench-")?;
        Ok(Place { system, prefix: self.rig.bucket.fresh_prefix(), local })
    }

    fn record(&mut self, step: Step, system: System, sample: Sample) {
        eprintln!("{}", report::row(self.results, step, system, &sample));
        self.results.add(step, system, sample);
    }

    /// Runs a RocksDB step with nothing cached.
    fn engine(
        &self,
        link: Link,
        place: &Place,
        step: &str,
        options: &str,
        count: u64,
    ) -> Result<Sample> {
        let (url, _cache) = place.url(options)?;
        let mount = (place.system == System::S3fs).then(|| Mount::new(self.rig)).transpose()?;
        let mut command = Command::new(self.options.engine.as_ref().ok_or("--engine is missing")?);
        command.arg(step);
        if matches!(place.system, System::Local | System::S3fs) {
            let root = mount.as_ref().map_or(place.local.path(), |mount| &mount.point);
            fs::create_dir_all(root.join(&place.prefix))?;
            command.arg(root.join(&place.prefix));
        } else {
            command.arg(url);
        }
        self.rig.measure(link, command.arg(count.to_string()))
    }

    /// Runs one of this program's own jobs.
    fn job(&self, link: Link, place: &Place, arguments: &[&str]) -> Result<Sample> {
        let mut command = Command::new(env::current_exe()?);
        match place.system {
            System::ObjectStore => command.args(arguments).arg(&place.prefix),
            _ => command.args(arguments).arg(place.url("")?.0),
        };
        self.rig.measure(link, &mut command)
    }

    fn databases(&mut self, system: System) -> Result<()> {
        let is_ours = matches!(system, System::Volume | System::Plain);
        let mut steps = vec![
            (Step::Restore, "restore", ""),
            (Step::Scan, "scan", ""),
            (Step::ScanPreload, "scan", "&preload=true&cache_dir="),
            (Step::Gets, "gets", "&cache_dir="),
            (Step::WarmGet, "warm-get", "&cache_dir="),
            (Step::WarmGetDisk, "warm-get", "&memory=16MiB&cache_dir="),
        ];
        steps.retain(|(step, ..)| {
            self.options.wants(*step, system) && (is_ours || Step::S3FS.contains(step))
        });
        let wants_fill = self.options.wants(Step::Fill, system);
        if steps.is_empty() && !wants_fill {
            return Ok(());
        }
        let place = self.place(system)?;
        let fill =
            self.engine(if wants_fill { CLOUD } else { DIRECT }, &place, "fill", "", KEYS)?;
        if wants_fill {
            self.record(Step::Fill, system, fill);
        }
        for (step, name, options) in steps {
            let sample = self.engine(CLOUD, &place, name, options, KEYS)?;
            if step == Step::Restore {
                self.engine(DIRECT, &place, "verify", "", KEYS)?;
            }
            self.record(step, system, sample);
        }
        Ok(())
    }

    fn s3fs(&mut self) -> Result<()> {
        if !Step::S3FS.iter().any(|step| self.options.wants(*step, System::S3fs)) {
            return Ok(());
        }
        if let Err(reason) = Mount::new(self.rig) {
            eprintln!("SKIPPED: {reason}");
            return Ok(());
        }
        self.databases(System::S3fs)?;
        self.synced_puts(System::S3fs)
    }

    fn synced_puts(&mut self, system: System) -> Result<()> {
        if self.options.wants(Step::SyncedPut, system) {
            let rewrites = matches!(system, System::Plain | System::S3fs);
            let puts = self.options.puts.min(if rewrites { FEW_PUTS } else { u64::MAX });
            let sample = self.engine(CLOUD, &self.place(system)?, "synced-put", "", puts)?;
            self.record(Step::SyncedPut, system, sample);
        }
        Ok(())
    }

    fn restore_10x(&mut self) -> Result<()> {
        if self.options.wants(Step::Restore10x, System::Volume) {
            let place = self.place(System::Volume)?;
            self.engine(DIRECT, &place, "fill", "", 10 * KEYS)?;
            let sample = self.engine(CLOUD, &place, "restore", "", 10 * KEYS)?;
            self.engine(DIRECT, &place, "verify", "", 10 * KEYS)?;
            self.record(Step::Restore10x, System::Volume, sample);
        }
        Ok(())
    }

    fn large_file(&mut self, place: &Place) -> Result<()> {
        let system = place.system;
        let wants_read = self.options.wants(Step::LargeRead, system);
        if !wants_read && !self.options.wants(Step::LargeWrite, system) {
            return Ok(());
        }
        let (write, read) = match system {
            System::ObjectStore => ("bare-write", "bare-read"),
            _ => ("large-write", "large-read"),
        };
        let sample = self.job(CLOUD, place, &[write])?;
        self.record(Step::LargeWrite, system, sample);
        if wants_read {
            let sample = self.job(CLOUD, place, &[read])?;
            self.record(Step::LargeRead, system, sample);
        }
        Ok(())
    }

    fn crowd(&mut self, system: System) -> Result<()> {
        if self.options.wants(Step::Crowd, system) {
            let place = self.place(system)?;
            self.job(DIRECT, &place, &["crowd-fill"])?;
            let sample = self.job(SLOW, &place, &["crowd"])?;
            self.record(Step::Crowd, system, sample);
        }
        Ok(())
    }

    fn namespace(&mut self, step: Step, files: u64) -> Result<()> {
        if self.options.wants(step, System::Volume) {
            let (place, files) = (self.place(System::Volume)?, files.to_string());
            self.job(DIRECT, &place, &["namespace-fill", &files])?;
            for _ in 0..self.options.runs {
                let sample = self.job(CLOUD, &place, &["namespace", &files])?;
                self.record(step, System::Volume, sample);
            }
        }
        Ok(())
    }
}
