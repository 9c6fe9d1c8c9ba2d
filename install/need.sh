# What the archive and the Debian package need. scripts/need sources this.
# shellcheck shell=bash

case $1 in
  test) install_missing jq man-db ;;
  dist)
    install_missing gcc erlang-nox erlang-dev elixir liblttng-ust-dev binutils dpkg jq
    if ! erlang_has 'erlang:system_info(otp_release) =:= "25"'; then
      echo "Only modules from OTP 25 load on every release: please put its erl and erlc first on the PATH." >&2
      exit 1
    fi
    install_conda glibc-2.28 ../x86_64-conda-linux-gnu/sysroot/sbin/ldconfig sysroot_linux-64=2.28 libgcc
    ;;
esac
