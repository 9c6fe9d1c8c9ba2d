use strict;
use warnings;

sub leaf { return }

sub branch {
    leaf() for 1 .. 3;
    return;
}

branch();
