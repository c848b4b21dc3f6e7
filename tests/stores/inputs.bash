# shellcheck shell=bash
# The inputs and options of the stores in 0.1.0.tar.gz, which that release wrote. They must go on resuming, so
# never write them again with a later one. make.sh tells how they were made.

# shellcheck disable=SC2034 # for the scripts that source this
OLD_OPTIONS=(--device cpu --stage embed --pool mean --dtype f16 --min-tokens 1)

old_inputs() {
    local i
    pictures in 3
    picture in/sub/$'caf\xe9.png' 28 28 4
    echo 'not an image' >in/bad.png
    picture other/100.png 28 28 5
    picture members/m.png 28 28 6
    tar -C members -cf one.tar m.png
    for i in 7 8 9; do
        picture members/same.png 28 28 "$i"
        tar -C members -rf repeats.tar same.png
    done
    find in other one.tar repeats.tar -type f -exec touch -d @1700000000.5 {} +
}
