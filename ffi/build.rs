//! Names the shared library after its ABI version.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The number is PREFIXFS_ABI_VERSION. scripts/test-install.sh checks that they agree.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libprefixfs.so.1");
        // Hides the C functions of dependencies, which rustc would export beside ours.
        println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL");
        // The runtime's threads never end, so `dlclose` must leave their code in place.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
