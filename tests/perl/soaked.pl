#!/usr/bin/env perl
# The program that `make soak` traces. It obeys standard input as `soaked.erl` does.
use v5.26;
use warnings;
use IO::Select;
use List::Util  qw(sum);
use POSIX       qw(_exit);
use Time::HiRes qw(time);

sub counted { my ($number) = @_; return $number }

sub busy {
    my ($number) = @_;
    my $twice = eval {
        die { number => $number, text => 'x' x $number } if $number % 10 == 0;    ## no critic (RequireCarping)
        Churned->twice($number);
    };
    return $twice // 2 * $@->{number};
}

sub is_right {
    return sum( map { busy($_) } 1 .. 100 ) == 10_100;
}

sub reload {
    my $code = 'package Churned; no warnings; sub twice { return 2 * $_[1] } 1';
    return eval $code // die "cannot reload: $@\n";    ## no critic (ProhibitStringyEval)
}

sub is_right_in_a_child {
    my $child = fork // die "cannot fork: $!\n";
    _exit( is_right() ? 0 : 1 ) if !$child;
    waitpid $child, 0;
    return $? == 0;
}

STDOUT->autoflush;
reload();
my ( $input, $is_loaded, $due ) = ( IO::Select->new( \*STDIN ), 0, 0 );
while (1) {
    while ( $is_loaded && !$input->can_read(0) ) {
        is_right() or die "a wrong sum\n";
        next if time < $due;
        reload();
        is_right_in_a_child() or die "a wrong sum in a child\n";
        $due = time + 0.2;
    }
    defined( my $line = readline STDIN ) or last;
    if ( $line =~ /^(\d+)/xms ) { counted($_) for 1 .. $1 }
    else                        { $is_loaded = $line eq "load\n" }
    say 'done 0';
}
