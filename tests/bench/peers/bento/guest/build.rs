fn main() {
    // Bento runs core modules. This way the one wasm target of the other guests makes it too.
    println!("cargo::rustc-link-arg-cdylib=--skip-wit-component");
}
