//! Binds the Java API to the first copy of the library in the process, so that every class loader
//! and every engine shares one handle table.
//!
//! The first class loader comes through `JNI_OnLoad`, the one JNI export. It then has the class
//! `ProcessWide` defined in the bootstrap loader. Later loaders come through that class, since the
//! JVM would make each of them load a file of its own, which could never be unmapped.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use jni::sys::{JNI_ERR, JNI_OK, JNI_VERSION_1_8, JNINativeMethod, JavaVM};

use super::boundary::{Static, guard};
use super::env::{ByteArray, Class, Env, Local, Text, Thrown, jni};
use super::natives::{Native, natives};
use super::{all_natives, vm};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The version that gave the natives their present layout. Raise it with any change to the set of
/// natives, or to what their arguments and results mean.
const LAYOUT_SINCE: &str = "0.3.0";

type OnLoad = unsafe extern "system" fn(*mut JavaVM, *mut c_void) -> i32;

const SONAME: &CStr =
    match CStr::from_bytes_with_nul(concat!(env!("MEMLEDGER_SONAME"), "\0").as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("the soname holds a NUL"),
    };

/// Registers the natives for the class loader that is loading this library.
///
/// # Safety
/// Only the JVM calls it.
#[unsafe(no_mangle)]
pub unsafe extern "system" fn JNI_OnLoad(vm: *mut JavaVM, reserved: *mut c_void) -> i32 {
    if let Some(first_copy) = earlier_copy() {
        // SAFETY: it is this same function, with the same arguments.
        return unsafe { first_copy(vm, reserved) };
    }
    // SAFETY: the JVM loads libraries on an attached thread.
    let Some(env) = (unsafe { vm::attached(vm) }) else {
        return JNI_ERR;
    };
    // The JVM also finds this function through an engine that links the library and has no
    // JNI_OnLoad of its own. That engine's loader need not know the Java API.
    match env.class(c"dev/memledger/Native") {
        Ok(class) => {
            guard(env, || Ok(vm::init(vm, env).and_then(|()| bind_if_served(env, &class))?))
        }
        Err(Thrown) => env.discard_exception(),
    }
    // A pending exception fails the load.
    JNI_VERSION_1_8
}

/// The dynamic loader answers the soname with the copy that came first, under any file name.
fn earlier_copy() -> Option<OnLoad> {
    // SAFETY: the names end in NUL, RTLD_NOLOAD runs no code, and the library is never closed.
    let first = unsafe {
        let library = libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            return None;
        }
        libc::dlsym(library, c"JNI_OnLoad".as_ptr())
    };
    if first == JNI_OnLoad as *mut c_void {
        return None;
    }
    // SAFETY: the symbol is absent, or a function of this type.
    unsafe { std::mem::transmute::<*mut c_void, Option<OnLoad>>(first) }
}

/// Defines `ProcessWide` from its class file, and returns an instance.
extern "system" fn define_process_wide<'frame>(
    env: Env<'frame>,
    _: Static,
    class_file: Local<'_, ByteArray>,
    length: i32,
) -> Option<Local<'frame>> {
    guard(env, || {
        let mut bytes = vec![0; length as usize];
        // SAFETY: `bytes` is writable, and Java passes the array's own length. The JVM only reads
        // the class file, and takes the name from it. A null loader is the bootstrap loader.
        let class = unsafe {
            env.get_bytes(&class_file, 0, bytes.as_mut_slice());
            Local::new(jni!(env, DefineClass, null(), null_mut(), bytes.as_ptr().cast(), length))
        };
        let class = class.ok_or(Thrown)?;
        let mut methods = natives![c"bind" => bind(_),];
        methods.extend(all_natives().into_iter().filter(|native| native.name == c"free"));
        register(env, &class, &methods)?;
        // SAFETY: the class is live. Its one field may stay 0, so no constructor need run.
        Ok(unsafe { Local::new(jni!(env, AllocObject, class.raw())) })
    })
}

extern "system" fn bind(env: Env, _: Static, class: Local<'_, Class>) {
    guard(env, || Ok(bind_if_served(env, &class)?))
}

/// Equal signatures are not enough: another version may lay out its arrays of figures otherwise.
fn bind_if_served(env: Env<'_>, class: &Local<'_, Class>) -> Result<(), Thrown> {
    let jar = match version_of(env, class) {
        Some(text) => env.string(&text)?,
        None => "0.1.0".to_owned(),
    };
    if !serves(VERSION, &jar) {
        return Err(mismatch(env, &format!("version {jar}")));
    }
    register(env, class, &all_natives())
}

/// A library serves the jars of its layout, except newer ones, whose layout it cannot know.
fn serves(library: &str, jar: &str) -> bool {
    let numbers = |version: &str| -> Vec<u32> {
        version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
    };
    (numbers(LAYOUT_SINCE)..=numbers(library)).contains(&numbers(jar))
}

/// Reads `Native.VERSION`, which only 0.1.0 lacks.
fn version_of<'frame>(env: Env<'frame>, class: &Local<'_, Class>) -> Option<Local<'frame, Text>> {
    let (name, descriptor) = (c"VERSION".as_ptr(), c"Ljava/lang/String;".as_ptr());
    // SAFETY: the class is live, the texts end in NUL, and a field that is found holds a string.
    unsafe {
        let field = jni!(env, GetStaticFieldID, class.raw(), name, descriptor);
        if field.is_null() {
            env.discard_exception();
            return None;
        }
        Local::new(jni!(env, GetStaticObjectField, class.raw(), field))
    }
}

fn register(env: Env<'_>, class: &Local<'_, Class>, natives: &[Native]) -> Result<(), Thrown> {
    let methods: Vec<JNINativeMethod> = natives.iter().map(Native::as_raw).collect();
    // SAFETY: each function takes and returns what its signature says. The JVM only reads the texts.
    let status =
        unsafe { jni!(env, RegisterNatives, class.raw(), methods.as_ptr(), methods.len() as i32) };
    if status == JNI_OK {
        return Ok(());
    }
    let missing = env.catch().and_then(|error| env.describe(&error)).unwrap_or_default();
    Err(mismatch(env, &format!("another build, or was shrunk ({missing})")))
}

/// `LoadFailure.java` knows this error by its first words, which no version may change.
fn mismatch(env: Env<'_>, jar: &str) -> Thrown {
    let message =
        format!("this process has loaded libmemledger {VERSION}, and the jar is of {jar}");
    env.throw_new(c"java/lang/UnsatisfiedLinkError", &message)
}

pub fn natives() -> Vec<Native> {
    natives![
        c"defineProcessWide" => define_process_wide(_, _),
    ]
}

#[cfg(test)]
mod tests {
    use super::serves;

    #[test]
    fn a_library_serves_older_jars_of_its_layout_and_no_newer_ones() {
        assert!(serves("0.3.0", "0.3.0"));
        assert!(serves("0.3.10", "0.3.9"));
        assert!(!serves("0.3.9", "0.3.10"));
        assert!(!serves("0.3.0", "0.2.0"));
    }
}
