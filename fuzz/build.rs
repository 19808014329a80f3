fn main() {
    println!("cargo::rerun-if-changed=../tests/soak");
    cc::Build::new().file("../tests/soak/chaos.c").include("../include").compile("chaos");
}
