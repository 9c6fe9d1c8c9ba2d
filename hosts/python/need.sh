# shellcheck shell=bash
# What the Python host's tests, benchmark and wheel need. scripts/need sources this, with the phase in $1.

: "${cache:?}"

case $1 in
  test | bench)
    install_missing python3-venv libpython3.11-testsuite
    [ -x "$cache/python-3.11/bin/python" ] || /usr/bin/python3.11 -m venv "$cache/python-3.11"
    for python_version in 3.12 3.13 3.14 3.15; do
      install_conda "python-$python_version" python "python=$python_version" pip
    done
    for python_version in 3.11 3.12 3.13 3.14 3.15; do
      if [ "$1" = test ]; then
        install_pypi "python-$python_version" coverage,greenlet coverage greenlet
      else
        install_pypi "python-$python_version" viztracer,yappi viztracer yappi
      fi
    done
    if [ "$1" = test ]; then
      install_missing curl
      install_conda python-3.14t python 'python=3.14.*=*_cp314t' pip
      install_pypi python-3.14t coverage,greenlet coverage greenlet
      install_pypi python-3.14 hatchling,mypy,ruff hatchling mypy==2.5.0 ruff==0.17.8
      install_pypi python-3.14 fastapi,uvicorn,uvloop fastapi uvicorn uvloop
      install_pypi python-3.14 gevent,opentelemetry.sdk gevent opentelemetry-sdk
      mkdir -p "$cache/servers"
      ln -sf "$cache/python-3.14/bin/uvicorn" "$cache/servers"
    fi
    ;;
  real)
    install_missing uwsgi-core uwsgi-plugin-python3 runsc
    for python_version in 3.11 3.12 3.13 3.14 3.14t 3.15; do
      install_pypi "python-$python_version" daemon,fastapi,flask,gevent,gunicorn,packaging,starlette,uvicorn,uvloop \
        fastapi flask gevent gunicorn packaging python-daemon starlette uvicorn uvloop
    done
    ;;
  dist)
    install_conda python-3.14 python python=3.14 pip
    install_pypi python-3.14 auditwheel,hatchling auditwheel hatchling patchelf
    ;;
esac
