//! Links the plugin. `ROCKSDB_LIB_DIR` also keeps the `rocksdb` crate from compiling its own RocksDB.

fn main() {
    for variable in ["PREFIXFS_LIB_DIR", "ROCKSDB_LIB_DIR"] {
        println!("cargo::rerun-if-env-changed={variable}");
        let Ok(dir) = std::env::var(variable) else {
            println!("cargo::error=set {variable} to the directory of the shared library");
            return;
        };
        println!("cargo::rustc-link-search={dir}");
        println!("cargo::rustc-link-arg=-Wl,-rpath,{dir}");
    }
    println!("cargo::rustc-link-lib=prefixfs_rocksdb");
}
