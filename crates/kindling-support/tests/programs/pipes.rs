//! The examples as parts of a pipeline.

use std::io;
use std::os::unix::process::ExitStatusExt;

use super::Folder;

#[test]
fn a_program_whose_reader_has_gone_ends_in_silence() {
    let (folder, _) = Folder::with_models();
    folder.write(
        "nodes.csv",
        "node,label,split,words\na,x,train,w\nb,x,test,w\n",
    );
    folder.write("edges.csv", "source,target\na,b\n");
    for command_line in [
        "cross_backend --devices flex",
        "embed text.txt --model bert --device flex",
        "graph --nodes nodes.csv --edges edges.csv --device flex",
        "llama --model llama --eval text.txt --device flex",
    ] {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let output = folder
            .command(command_line)
            .stdout(writer)
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            output.status.signal(),
            Some(libc::SIGPIPE),
            "{command_line}:\n{stderr}"
        );
    }
}
