<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.34.0" styleCategories="Symbology|Fields|Forms|MapTips">
  <!-- The second layer of each symbol is the white edge of a reviewed feature. -->
  <renderer-v2 type="singleSymbol">
    <symbols>
      <symbol type="fill" name="0" alpha="1">
        <layer class="SimpleFill" enabled="1">
          <Option type="Map">
            <Option type="QString" name="color" value="255,110,0,70"/>
            <Option type="QString" name="outline_color" value="255,80,0,255"/>
            <Option type="QString" name="outline_width" value="0.45"/>
            <Option type="QString" name="joinstyle" value="round"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <aliases>
    <alias field="area_m2" name="Area (m²)"/>
    <alias field="perim_m" name="Perimeter (m)"/>
    <alias field="confidence" name="Confidence"/>
    <alias field="det_method" name="Detection method"/>
    <alias field="reviewed" name="Reviewed"/>
    <alias field="aft_id" name="ID"/>
    <alias field="image_date" name="Image date"/>
    <alias field="reviewer" name="Reviewer"/>
    <alias field="rev_time" name="Reviewed at (UTC)"/>
    <alias field="rev_note" name="Note"/>
    <alias field="aft_queue" name="Place in the review"/>
    <alias field="slope_deg" name="Mean slope (°)"/>
    <alias field="slope_max" name="Steepest slope (°)"/>
    <alias field="elev_min" name="Lowest elevation (m)"/>
    <alias field="elev_max" name="Highest elevation (m)"/>
    <alias field="ls_type" name="Type"/>
    <alias field="length_m" name="Length (m)"/>
    <alias field="width_m" name="Width (m)"/>
    <alias field="at_edge" name="Cut by the edge of the analysed area"/>
    <alias field="fall_m" name="Fall height (m)"/>
    <alias field="travel_m" name="Travel distance (m)"/>
    <alias field="reach_deg" name="Reach angle (°)"/>
    <alias field="aspect_deg" name="Aspect (° from north)"/>
    <alias field="crown_m" name="Crown elevation (m)"/>
    <alias field="toe_m" name="Toe elevation (m)"/>
  </aliases>
  <!-- A drawn landslide needs no form: Aftermap fills in its fields. -->
  <featformsuppress>1</featformsuppress>
  <mapTip enabled="1"><![CDATA[<b>Landslide</b><br>[% format_number("area_m2", 0) %] m²[% coalesce(', confidence ' || format_number("confidence", 2), '') %]<br>[% if("reviewed", 'Reviewed', 'Automatic, not reviewed') %]]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
