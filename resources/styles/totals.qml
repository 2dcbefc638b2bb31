<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.34.0" styleCategories="Symbology|Labeling|Fields|MapTips" labelsEnabled="1">
  <renderer-v2 type="RuleRenderer">
    <rules key="all">
      <rule key="0" symbol="0" filter="hit_pc &gt;= 50" label="50% hit, or more"/>
      <rule key="1" symbol="1" filter="hit_pc &gt;= 20 AND hit_pc &lt; 50" label="20 to 50% hit"/>
      <rule key="2" symbol="2" filter="hit_pc &gt;= 5 AND hit_pc &lt; 20" label="5 to 20% hit"/>
      <rule key="3" symbol="3" filter="hit_pc &gt;= 1 AND hit_pc &lt; 5" label="1 to 5% hit"/>
      <rule key="4" symbol="4" filter="hit_pc &gt; 0 AND hit_pc &lt; 1" label="Under 1% hit"/>
      <rule key="5" symbol="5" filter="hit_pc = 0" label="None hit"/>
      <rule key="6" symbol="6" filter="hit_pc IS NULL" label="Not analysed"/>
      <rule key="7" symbol="7" filter="unseen_pc &gt; 50" label="Less than half analysed"/>
    </rules>
    <symbols>
      <symbol type="fill" name="0" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="128,0,38,190"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="1" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="227,26,28,180"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="2" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="253,141,60,170"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="3" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="254,204,92,160"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="4" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="255,255,178,150"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="5" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="255,255,255,40"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="6" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="150,150,150,150"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="7" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="style" value="b_diagonal"/>
            <Option type="QString" name="color" value="70,70,70,255"/>
            <Option type="QString" name="outline_color" value="70,70,70,255"/>
            <Option type="QString" name="outline_width" value="0.25"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <labeling type="simple">
    <settings>
      <text-style fieldName="if(zone LIKE 'Hexagon %', '', zone)" isExpression="1" fontSize="9" textColor="0,0,0,255">
        <text-buffer bufferDraw="1" bufferSize="0.8" bufferSizeUnits="MM" bufferColor="255,255,255,255"/>
      </text-style>
      <placement placement="4"/>
      <rendering drawLabels="1"/>
    </settings>
  </labeling>
  <aliases>
    <alias field="zone" name="District or hexagon"/>
    <alias field="count" name="Number of features"/>
    <alias field="destroyed" name="Destroyed"/>
    <alias field="damaged" name="Damaged"/>
    <alias field="possibly" name="Possibly damaged"/>
    <alias field="no_damage" name="No visible damage"/>
    <alias field="not_seen" name="Not Analysed"/>
    <alias field="other" name="Other grades"/>
    <alias field="hit_area" name="Area covered (m²)"/>
    <alias field="hit_pc" name="Share hit (%)"/>
    <alias field="hit_km2" name="Number hit for each km² analysed"/>
    <alias field="reviewed_n" name="Reviewed by a person"/>
    <alias field="seen_area" name="Area analysed (m²)"/>
    <alias field="seen_pc" name="Share analysed (%)"/>
    <alias field="unseen_m2" name="Area not analysed (m²)"/>
    <alias field="unseen_pc" name="Share not analysed (%)"/>
    <alias field="road_cut_m" name="Road cut (m)"/>
    <alias field="road_cuts" name="Places where a road is cut"/>
    <alias field="road_unk_m" name="Road not analysed (m)"/>
    <alias field="bldg_hit" name="Buildings hit"/>
    <alias field="bldg_unk" name="Buildings not analysed"/>
    <alias field="fac_hit" name="Facilities hit"/>
    <alias field="fac_maybe" name="Facilities possibly hit"/>
    <alias field="fac_unk" name="Facilities not analysed"/>
    <alias field="people" name="People in the affected area (estimate)"/>
  </aliases>
  <mapTip enabled="1"><![CDATA[<b>[% replace("zone", array('&', '<'), array('&amp;', '&lt;')) %]</b><br>[% coalesce(format_number("hit_pc", 1) || '% of what was analysed is hit', 'Not analysed') %]<br>[% format_number("seen_pc", 0) %]% of the ground was analysed]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
