package Devel::Tracetap;

# A module that is loaded here is loaded before any tracer can see it, and behind the program's back. So
# none is: `use VERSION` is strict without strict.pm, and even XSLoader waits until it is needed.
use v5.26;

our $VERSION = '0.1.0';

# Set by `tracetap -l`, which connects later.
our $IS_DEFERRED;

_load();
_serve() if !$IS_DEFERRED;

sub _load {
    local ( $!, $@ ) = ( 0, q{} );
    my $home = __FILE__ =~ s{/?Devel/Tracetap[.]pm\z}{}xmsr;

    # Beside the tracetap command one copy serves every perl. An installed one has only its own shim.
    if ( -e "$home/Devel/Tracetap/Shim.pm" ) {
        local @INC = ( $home, @INC );
        require Devel::Tracetap::Shim;
        $home = Devel::Tracetap::Shim::load($home);
        return _install( "$home/libtracetap_perl.so", "$home/../tracetap/priv" );
    }
    require XSLoader;
    require Cwd;
    XSLoader::load( __PACKAGE__, $VERSION );
    my ($native) = map { Cwd::abs_path($_) =~ m{(.*)/}xms } grep { m{/auto/Devel/Tracetap/}xms } @DynaLoader::dl_shared_objects;
    return _install( "$native/libtracetap_perl.so", $native );
}

sub import {
    my ( undef, @providers ) = @_;
    while ( my ( $provider, $probes ) = splice @providers, 0, 2 ) {
        _refuse() if ref $probes ne 'HASH';
        for my $name ( sort keys %{$probes} ) {
            _refuse() if ref $probes->{$name} ne 'ARRAY';
            local $@ = q{};
            eval { _declare( "${provider}::$name", $provider, $name, @{ $probes->{$name} } ); 1 }
              or _refuse( $@ =~ s/[ ]at[ ]\Q${\ __FILE__}\E[ ].*//xmsr );
        }
    }
    return;
}

sub _refuse {
    my ($why) = @_;
    require Carp;
    Carp::croak( $why // 'declare probes as: use Devel::Tracetap PROVIDER => { PROBE => [ NAME => TYPE, ... ] }' );
}

1;

__END__

=head1 NAME

Devel::Tracetap - DTrace's probes and scripts for a stock perl

=head1 SYNOPSIS

Make a program ready to be traced, and attach to it later:

    perl -MDevel::Tracetap server.pl
    tracetap -p PID -t 'perl:::sub-entry | counter' --duration 10s

Declare probes of your own:

    use Devel::Tracetap shop => { sold => [ item => 'text', price => 'integer' ] };
    shop::sold( $item, price_of($item) );

Trace the program from within:

    my $tracer = Devel::Tracetap::attach('perl:Pod.*::sub-entry | counter');
    work();
    say "$_->{count} $_->{key}{probe}" for $tracer->read;
    $tracer->detach;

=head1 DESCRIPTION

This is tracetap's host for Perl 5.26 and later. It replaces perl's run loop, so it must be loaded before
the program starts to run: by C<use>, C<-M> or C<PERL5OPT>. It also starts one thread, which sleeps until
C<tracetap -p> connects. tracetap's own manual describes the probes, backends and scripts.

=head1 PROBES OF YOUR OWN

    use Devel::Tracetap PROVIDER => { PROBE => [ NAME => TYPE, ... ], ... }, ...;

A type is C<integer>, C<text> or C<any>. Each probe becomes a function C<PROVIDER::PROBE>, whose arguments
are computed only while some tracer wants it, and a variable C<$PROVIDER::PROBE>, which is true then.

=head1 FUNCTIONS

=head2 attach

    my $tracer = Devel::Tracetap::attach( $pipeline, %options );

Attaches a tracer to this process, or dies. The options are C<duration> in seconds, C<max_events>,
C<max_overhead> (a percentage, 25 by default, or C<off>), and the settings of the command's C<-x>. The tracer is detached when its last reference goes. It can be used
only by the thread and process that attached it.

=head1 METHODS OF A TRACER

=head2 read

    my @rows = $tracer->read;
    my @rows = $tracer->read( reset => 1 );

The rows of its tables, with every event so far. Each is a hash of C<table>, C<key> (a hash) and
C<count>, and where they apply C<estimate> and one of C<sum>, C<min>, C<max>, C<mean> and C<buckets>.
After a sampler, C<estimated> is what that stands for.
With C<reset> the rows then start again, and each event is in exactly one such reading.

=head2 detach

Stops it, and returns a hash of C<offered>, C<dropped>, C<errors>, C<stopped>, C<warnings> and C<rows>.

=head1 LICENSE

MIT, as the rest of tracetap.

=cut
