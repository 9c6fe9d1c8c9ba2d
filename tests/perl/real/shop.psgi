#!/usr/bin/env perl
# A shop for a Plack server. It logs each order, and times one in seven out with a handler that dies at once.
use v5.26;
use warnings;

use Digest::SHA qw(sha1_hex);
use Encode      qw(encode);
use JSON::PP;
use List::Util qw(reduce);
use POSIX      qw(SIGALRM);
use Plack::Builder;
use Plack::Request;
use Time::HiRes qw(alarm);

my $json = JSON::PP->new->canonical;

sub wait_in_vain {
    POSIX::sigaction( SIGALRM, POSIX::SigAction->new( sub { die "timed out\n" } ) );
    return eval { alarm 0.005; select undef, undef, undef, 60; 'waited' } // $@;    ## no critic (ProhibitSleepViaSelect)
}

sub order {
    my ($number) = @_;
    my @items    = sort { $a->{name} cmp $b->{name} } map { { name => "th\x{e9} " . sha1_hex( $number * $_ ), price => $_ } } 1 .. 5;
    my $note     = $number % 7 == 1 ? wait_in_vain() : $number % 50 == 2 ? qx{echo $number} : q{};    ## no critic (ProhibitBacktickOperators)
    open my $log, '>>', 'orders.log' or die "cannot log: $!\n";
    say {$log} "order of @{[ $items[0]{name} =~ tr/a-z//cdr ]}";
    close $log;
    return { items => \@items, note => $note, total => reduce { $a + $b } map { $_->{price} } @items };
}

builder {
    enable 'ContentLength';
    mount '/order' => sub {
        my ($environment) = @_;
        my $number        = substr Plack::Request->new($environment)->path_info, 1;
        return [ 200, [ 'Content-Type' => 'application/json' ], [ encode( 'UTF-8', $json->encode( order($number) ) ) ] ];
    };
    mount q{/} => sub { [ 200, [], ['open'] ] };
};
