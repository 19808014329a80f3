//! What can be checked of the natives without a JVM.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};

use jni::sys::{JNIEnv, JNINativeInterface__1_6, jobject};

use super::all_natives;
use super::boundary::guard;
use super::env::Env;

const NATIVE_JAVA: &str =
    include_str!("../../../java-bindings/core/src/main/java/dev/memledger/Native.java");

/// The JVM checks the other direction, and the descriptors, when it loads the library.
#[test]
fn every_native_that_java_declares_has_a_function() {
    let declarations = NATIVE_JAVA.split("static native ").skip(1);
    let declared: BTreeSet<&str> =
        declarations.map(|rest| rest.split([' ', '(']).nth(1).unwrap()).collect();
    let bound: BTreeSet<&str> =
        all_natives().iter().map(|native| native.name.to_str().unwrap()).collect();
    assert_eq!(declared, bound);
}

/// The C functions whose native is not simply their name in camel case, without `mm_`.
const NATIVE_FOR: &[(&str, &str)] = &[
    ("new", "newManager"),
    ("snapshot", "snapshotText"),
    ("consumer_new", "newConsumer"),
    ("owner_new", "newOwner"),
    ("owner_new_with_spill", "newOwner"),
    ("retire_task", "endTask"),
    ("counter", "metrics"),
    ("page_new", "newPage"),
    ("page_new_kept", "newPage"),
    ("process_figure", "processMemory"),
    ("store_new", "newStore"),
    ("store_put", "put"),
    ("store_put_object", "putObject"),
    ("store_put_if_absent", "put"),
    ("store_replace", "put"),
    ("store_put_object_if_absent", "putObject"),
    ("store_replace_object", "putObject"),
    ("store_figure", "storeFigures"),
    ("store_pin", "pin"),
    ("store_contains", "contains"),
    ("store_remove", "remove"),
    ("unroll_new", "unroll"),
    ("unroll_append", "append"),
    ("unroll_reserve", "reserve"),
    ("unroll_finish", "finish"),
    ("unroll_finish_object", "finishObject"),
    ("unroll_appended", "read"),
];

#[test]
fn java_has_what_c_has() {
    let natives = all_natives();
    let in_java = |function: &str| {
        let native = match NATIVE_FOR.iter().find(|(name, _)| *name == function) {
            Some((_, native)) => native.to_string(),
            None if function.ends_with("_free") => "free".to_owned(),
            None => function.replace('_', ""),
        };
        natives.iter().any(|it| it.name.to_bytes().eq_ignore_ascii_case(native.as_bytes()))
    };
    let functions = include_str!("../c/table.txt").lines().filter_map(|it| it.strip_prefix("mm_"));
    let missing: Vec<_> = functions.filter(|function| !in_java(function)).collect();
    // Java has exceptions instead of the first four, and its collector instead of the others.
    let c_only =
        ["last_error", "fail", "fail_with", "last_cause", "consumer_keep", "free_and_wait"];
    assert_eq!(missing, c_only);
}

#[test]
fn a_descriptor_follows_from_its_functions_types() {
    let natives = all_natives();
    let descriptor = |name| &*natives.iter().find(|it| it.name == name).unwrap().descriptor;
    assert_eq!(descriptor(c"functionTable"), c"()J");
    assert_eq!(descriptor(c"acquireStorage"), c"(JIJJZ)Z");
    assert_eq!(descriptor(c"read"), c"(JJ[BII)V");
    assert_eq!(descriptor(c"describeExecutor"), c"(Ljava/lang/String;)Ljava/lang/String;");
}

thread_local!(static THROWN: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

/// Runs `body` with a `JNIEnv` that can only throw, and returns the exceptions as Java prints them.
fn exceptions_of(body: impl FnOnce(Env<'_>)) -> Vec<String> {
    extern "system" fn none_pending(_: *mut JNIEnv) -> jobject {
        null_mut()
    }
    /// A class is its own name.
    extern "system" fn find_class(_: *mut JNIEnv, name: *const c_char) -> jobject {
        name.cast_mut().cast()
    }
    extern "system" fn throw_new(_: *mut JNIEnv, class: jobject, message: *const c_char) -> i32 {
        // SAFETY: both are C strings.
        let [class, message] = [class.cast(), message].map(|text| unsafe { CStr::from_ptr(text) });
        let thrown = format!("{}: {}", class.to_string_lossy(), message.to_string_lossy());
        THROWN.with_borrow_mut(|all| all.push(thrown));
        0
    }

    let mut functions = MaybeUninit::<JNINativeInterface__1_6>::zeroed();
    let table = functions.as_mut_ptr();
    let mut env: JNIEnv = table.cast();
    // SAFETY: the table outlives `body`, and has the three functions that throwing calls.
    unsafe {
        (&raw mut (*table).ExceptionOccurred).write(none_pending);
        (&raw mut (*table).FindClass).write(find_class);
        (&raw mut (*table).ThrowNew).write(throw_new);
        body(Env::new(NonNull::from(&mut env)));
    }
    THROWN.take()
}

#[test]
fn a_panic_becomes_an_internal_error_with_its_message() {
    let thrown = exceptions_of(|env| guard(env, || panic!("the books do not balance")));
    assert_eq!(thrown, ["java/lang/InternalError: panic: the books do not balance"]);
}

#[test]
fn a_panic_while_an_error_is_described_becomes_an_internal_error_too() {
    #[derive(Debug, thiserror::Error)]
    struct Unspeakable;
    impl std::fmt::Display for Unspeakable {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("no words")
        }
    }
    let error = crate::Error::Callback { callback: "evictor", source: Box::new(Unspeakable) };
    let thrown = exceptions_of(|env| guard(env, || Err(error.into())));
    assert_eq!(thrown, ["java/lang/InternalError: panic: no words"]);
}
