#!/usr/bin/env bash
# Packs a build as an archive and a Debian package, which hold the same tree.
# Usage, at the top of the repository: pack.sh RELEASE_FOLDER PROCESSOR DEBIAN_ARCHITECTURE COMMAND OUTPUT_FOLDER
# COMMAND is a tracetap that runs on this machine.
set -euo pipefail
umask 022

release=$1 processor=$2 architecture=$3 tracetap=$4 output=$5
version=$("$tracetap" --version | cut -d ' ' -f 2)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
prefix=$stage/usr
parts=$prefix/lib/tracetap share=$prefix/share doc=$prefix/share/doc/tracetap

mkdir -p "$output" "$stage/DEBIAN" "$prefix"/{bin,lib} "$doc" "$share"/man/man1 \
  "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}
cp "$release/tracetap" "$prefix/bin"
cp -r "$release/include" "$prefix"
cp -r "$release/lib" "$parts"
cp -r ./*.md LICENSE "$release/THIRD-PARTY-LICENSES" docs examples "$doc"
ln -s LICENSE "$doc/copyright"

# libtracetap stays beside the stock backends, where it looks for them.
mv "$parts"/{pkgconfig,libtracetap.so} "$prefix/lib"
ln -s tracetap/libtracetap.so.1 "$prefix/lib"
# These are for the perls and Pythons of this machine.
find "$parts" \( -name shims -o -name __pycache__ \) -prune -exec rm -r {} +

"$tracetap" self man "$share/man/man1"
gzip -9n "$share"/man/man1/*
"$tracetap" self completions bash >"$share/bash-completion/completions/tracetap"
"$tracetap" self completions zsh >"$share/zsh/site-functions/_tracetap"
"$tracetap" self completions fish >"$share/fish/vendor_completions.d/tracetap.fish"

cp install/debian/{prerm,triggers} "$stage/DEBIAN"
glibc=$(install/glibc.sh "$prefix"/{bin,lib})
sed -e "s/@VERSION@/$version/; s/@GLIBC@/$glibc/; s/@ARCHITECTURE@/$architecture/" \
  -e "s/@SIZE@/$(du -sk "$prefix" | cut -f 1)/" install/debian/control >"$stage/DEBIAN/control"
chmod -R u=rwX,go=rX "$stage"

name=tracetap-$version-linux-$processor
tar -C "$stage" --owner 0 --group 0 --sort name --transform "s/^usr/$name/S" -czf "$output/$name.tar.gz" usr
mv "$share"/zsh/{site-functions,vendor-completions}
dpkg-deb --root-owner-group -Z gzip -z 6 --build "$stage" "$output"
