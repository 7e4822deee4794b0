# shellcheck shell=sh disable=SC2034
# For trixie: the program that makes 389-ds's lines of tests/vectors/web.tsv.
packages="389-ds-base"
