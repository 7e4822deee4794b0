#!/usr/bin/perl
# Usage: search.pl IMAGE EXPORT
# Prints a line for each seed and key of the export that is anywhere in the raw image, free blocks
# and journals included, as bytes or as hex.
use strict;
use warnings;

my ($image, $export) = @ARGV;
my (%needles, $name);
open my $secrets, '<', $export or die "$export: $!\n";
while (<$secrets>) {
    $name = $1 if /^(?:rom|key)_name = (.*)/;
    my ($kind, $hex) = /^(seed|key) = ([0-9a-f]+)$/ or next;
    # By halves, since a file's blocks need not be neighbours.
    for my $half (substr($hex, 0, 32), substr($hex, -32)) {
        $needles{$_} = "$kind $name" for $half, uc $half, pack 'H*', $half;
    }
}
%needles or die "$export holds no secrets\n";

my ($tail, %found) = ('');
open my $disk, '<:raw', $image or die "$image: $!\n";
my $zeros = "\0" x (1 << 20);
while (sysread($disk, my $chunk, length $zeros) // die "$image: $!\n") {
    my $text = $tail . ($chunk eq $zeros ? "\0" x 32 : $chunk);
    $found{ $needles{$_} } = 1 for grep { index($text, $_) >= 0 } keys %needles;
    $tail = substr $text, -32;
}
print "$_\n" for sort keys %found;
