# `tracetap -c` has each perl that it starts run this first. Whatever goes wrong, the program runs on.
# It has no `use VERSION`, so that a perl that is too old can read it and say so.
package Devel::Tracetap;    ## no critic (RequireFilenameMatchesPackage)

## no critic (RequireUseStrict)

# A perl that was given this file as a switch would run it twice if PERL5OPT had it too. Its children need that.
if ( exists $ENV{TRACETAP_PERL5OPT} ) {
    $ENV{PERL5OPT} = delete $ENV{TRACETAP_PERL5OPT};    ## no critic (RequireLocalizedPunctuationVars)
}

# The command may have left long ago, and a child have kept its environment.
if ( !exists $INC{'Devel/Tracetap.pm'} && -S ( $ENV{TRACETAP_CLIENT} || q{} ) ) {
    my ($home) = __FILE__ =~ m{(.*)/}xms;
    local @INC = ( $home, @INC );

    # Subs can be listed only once they have been compiled.
    local $Devel::Tracetap::IS_DEFERRED = $ENV{TRACETAP_PERL_LIST};
    eval { require Devel::Tracetap }
      or print {*STDERR} "tracetap: $^X (pid $$) runs untraced: ", $@ =~ /(.*)/xm, "\n";
    do "$home/list.pl" if $ENV{TRACETAP_PERL_LIST} && $INC{'Devel/Tracetap.pm'};
}

1;
